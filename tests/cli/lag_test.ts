import assert from "node:assert/strict";
import { join } from "node:path";
import { freePort, startRivulet } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { commandsAt } from "./support.ts";

Deno.test("a group's lag across the gap that a loss leaves is unknown, not ten billion", async () => {
  using directory = temporaryDirectory();
  const options = { dataDir: directory.path, port: freePort() };
  {
    await using broker = await startRivulet(options);
    await commandsAt(broker).run("produce --topic orders", "a\nb\n");
    await commandsAt(broker).run("consume --topic orders --group billing --from-beginning --max-messages 1");
    await broker.stop();
  }
  await Deno.remove(join(directory.path, "orders-0"), { recursive: true });
  await using broker = await startRivulet(options);
  await commandsAt(broker).run("produce --topic orders", "c\n");
  assert.match(await commandsAt(broker).run("groups describe billing"), /a lag of unknown size/);
});
