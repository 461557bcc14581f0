import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { freePort } from "../../scripts/harness/processes.ts";
import { AGAINST_KAFKA, eventually, startBroker } from "./broker.ts";
import { CLIENTS } from "./clients.ts";
import { Driver } from "./driver.ts";
import { record, withOffsets } from "./records.ts";
import { createTopic } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";

const [java] = CLIENTS;

// Five is the client's default. A restarted Kafka remembers only a producer's last batch, and stores the rest twice.
const MAX_IN_FLIGHT = AGAINST_KAFKA ? 1 : 5;

/**
 * A proxy that starts to lose a connection's replies once the client has sent so many bytes on it. Killing the broker
 * at that point leaves batches that are stored but that the producer must send again, which chance alone rarely does.
 */
async function startLossyProxy(brokerPort, loseRepliesAfterBytes) {
  const proxy = { hasLostReply: false };
  const server = createServer((client) => {
    const broker = connect(brokerPort, "127.0.0.1");
    client.pipe(broker);
    broker.on("data", (reply) => {
      if (client.bytesRead < loseRepliesAfterBytes) client.write(reply);
      else proxy.hasLostReply = true;
    });
    for (const [socket, peer] of [[client, broker], [broker, client]]) {
      socket.on("error", () => peer.destroy()).on("close", () => peer.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(proxy, {
    bootstrapServers: `127.0.0.1:${server.address().port}`,
    [Symbol.dispose]: () => server.close(),
  });
}

interopTest("an idempotent producer loses and repeats nothing across kill -9", java.needs, async () => {
  const topic = "payments";
  // About 1.1 MB in batches of 16 kB, so the connection that replaces the lossy one carries too little to lose replies.
  const records = Array.from({ length: 10_000 }, (_, index) => record({ value: `${index}`.padStart(100) }));
  const port = freePort();
  using proxy = await startLossyProxy(port, 800_000);
  await using cleanup = new AsyncDisposableStack();
  const dataDir = cleanup.adopt(await Deno.makeTempDir(), (path) => Deno.remove(path, { recursive: true }));
  const options = { port, dataDir, properties: { "advertised.listeners": `PLAINTEXT://${proxy.bootstrapServers}` } };

  await using killed = await startBroker(options);
  await using driver = await Driver.start(java, proxy);
  await createTopic(driver, topic);
  const offsets = driver.call("produce", { topic, codec: "none", acks: -1, records, maxInFlight: MAX_IN_FLIGHT });
  await eventually(() => assert.ok(proxy.hasLostReply));
  await killed.kill();
  await using _restarted = await startBroker(options);

  assert.deepEqual(await offsets, [...records.keys()]);
  assert.equal(await driver.call("findOffset", { topic, timestamp: -1 }), records.length);
  assert.deepEqual(await driver.call("read", { topic, offset: 0, count: records.length }), withOffsets(records));
});
