import assert from "node:assert/strict";
import { join } from "node:path";
import { freePort, startRivulet } from "../../scripts/harness/processes.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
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

Deno.test("lag counts partitions without a commit in the commands, the API and the metrics, laggards first", async () => {
  await using broker = await realBroker();
  const { run, json } = commandsAt(broker);
  const get = (path) => fetch(broker.httpUrl + path);
  await run("topics create orders --partitions 3");
  await run("groups reset-offsets billing --topic orders:0 --to-earliest --yes");
  await run("produce --topic orders --partition 0", "a\nb\n");
  await run("produce --topic orders --partition 2", "c\nd\ne\n");
  await run("groups reset-offsets audit --topic orders --to-latest --yes");

  const lagsIn = (groups) => groups.map(({ group, lag }) => [group, lag]);
  const { groups } = await (await get("/groups")).json();
  assert.deepEqual(lagsIn(groups), [["billing", 5], ["audit", 0]]);
  assert.deepEqual(groups[0].uncommitted, [{ topic: "orders", partition_count: 2, lag: 3 }]);
  assert.deepEqual(lagsIn(await json("groups list")), lagsIn(groups));
  assert.deepEqual((await json("groups describe billing"))[0].offsets.map(({ lag }) => lag), [2, 0, 3]);
  assert.match(
    await (await get("/metrics")).text(),
    /^rivulet_group_lag_records\{group="billing",topic="orders"\} 5$/m,
  );
});
