import assert from "node:assert/strict";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run } from "../../scripts/harness/command.ts";
import { realBroker } from "../support/real.ts";

const LOST_REPLIES = 2;

/** Passes requests on to `port`, but hangs up when each of the first replies arrives. */
function lossyRelay(port) {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const relay = { port: listener.addr.port, lostCount: 0, [Symbol.dispose]: () => listener.close() };
  const pass = async (from, to, isLost = false) => {
    const buffer = new Uint8Array(4096);
    for (let count; (count = await from.read(buffer)) !== null;) {
      if (isLost) return relay.lostCount++;
      await to.write(buffer.subarray(0, count));
    }
  };
  (async () => {
    for await (using client of listener) {
      using broker = await Deno.connect({ hostname: "127.0.0.1", port });
      await Promise.race([pass(client, broker), pass(broker, client, relay.lostCount < LOST_REPLIES)]);
    }
  })().catch(() => {}); // It ends when the listener is closed.
  return relay;
}

Deno.test("the manual's recipe for retries stores a sale once, although two replies are lost", async () => {
  const [, recipe] = /^### Safe retries\n[^]*?```sh\n([^]*?)```/m.exec(
    Deno.readTextFileSync(`${PROJECT_ROOT}/docs/http.md`),
  );
  await using broker = await realBroker();
  using relay = lossyRelay(Number(new URL(broker.httpUrl).port));
  const script = recipe.replace("localhost:8082", `--noproxy '*' 127.0.0.1:${relay.port}`);
  const { stdout } = await run(["bash", "-ec", script]);
  assert.equal(relay.lostCount, LOST_REPLIES);
  assert.deepEqual(JSON.parse(stdout), { partition: 0, offset: 0, last_offset: 0, stored: 1 });
  const { records } = await (await fetch(`${broker.httpUrl}/topics/sales/records`)).json();
  assert.deepEqual(records.map(({ value, headers }) => [value, headers]), [[{ item: "tea" }, []]]);
});
