import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { residentMegabytes } from "../../bench/process_stats.ts";
import { denoHost } from "../../host/deno/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encode, int32 } from "../../protocol/schema.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/brokers.ts";
import { V8_FLAGS } from "../../scripts/compile/runtime_flags.ts";
import { Client } from "../support/client.ts";
import { silentLogger } from "../support/real.ts";
import { makeBombs } from "./careless/bombs.ts";
import { until } from "./until.ts";

const MIB = 1024 * 1024;
const MAX_REQUEST_BYTES = 50 * MIB;

Deno.test("idle connections, half-sent requests, deaf readers and bombs at once stop no client, in 256 MB", async () => {
  const flagsOfStartTask = ["--node-modules-dir=manual", "--no-code-cache", `--v8-flags=${V8_FLAGS}`];
  const command = RIVULET_FROM_SOURCE.toSpliced(2, 0, ...flagsOfStartTask);
  await using broker = await startRivulet({ command });
  using connections = new DisposableStack();
  const host = denoHost(silentLogger);
  const address = { host: "127.0.0.1", port: Number(broker.bootstrapServers.split(":")[1]) };
  const connect = async () => connections.use(new Client(await host.network.connect(address, 60_000)));
  const crowd = async (count) => {
    const clients = [];
    while (clients.length < count) clients.push(await connect());
    return clients;
  };
  const closings = (reason) => broker.output().split("\n").filter((line) => reason.test(line)).length;
  let stalledCount = 0;

  const owner = await connect();
  for (const topic of ["orders", "backlog"]) await owner.createTopic(topic);
  await owner.createTopic("target", { partitions: 200 });
  for (let i = 0; i < 20; i++) assert.equal((await owner.produce("backlog", ["x".repeat(1_000_000)])).errorCode, 0);

  const idle = await crowd(5000);
  // From then on, each read of the backlog checks it in memory.
  await until("a checkpoint", () => existsSync(`${broker.dataDir}/backlog-0/${"20".padStart(20, "0")}.checkpoint`));

  const allButOneByte = new Uint8Array(MAX_REQUEST_BYTES - 1);
  for (const client of await crowd(200)) {
    client.sendBytes(encode(int32, MAX_REQUEST_BYTES), allButOneByte);
    client.isClosedByBroker().then(() => stalledCount++);
  }

  const partitions = [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 20 * MIB }];
  for (const client of await crowd(50)) {
    for (let i = 0; i < 10; i++) client.send(fetchApi, { topics: [{ topic: "backlog", partitions }] }, 12);
  }

  const bombs = makeBombs();
  const requests = [...bombs, ...bombs].map((records) => [{ index: 0, records }]);
  requests.push(Array.from({ length: 200 }, (_, index) => ({ index, records: bombs.at(-1) })));
  const refusals = new Set();
  const rounds = requests.map(() => 0);
  let isOver = false;
  const bombing = Promise.all(requests.map(async (partitionData, i) => {
    for (const bomber = await connect(); !isOver; rounds[i]++) {
      const { responses } = await bomber.call(
        produceApi,
        { acks: 1, topicData: [{ name: "target", partitionData }] },
        12,
      );
      for (const { errorCode } of responses[0].partitionResponses) refusals.add(ErrorCode[errorCode]);
    }
  }));

  const normal = await connect();
  const sent = [];
  let slowestMs = 0;
  await until("a normal client to be served throughout", async () => {
    const startMs = performance.now();
    sent.push(`${sent.length}`.padEnd(16_000));
    const { errorCode, baseOffset } = await normal.produce("orders", [sent.at(-1)]);
    assert.equal(errorCode, ErrorCode.None);
    assert.deepEqual((await normal.fetch("orders", baseOffset)).values, [sent.at(-1)]);
    slowestMs = Math.max(slowestMs, performance.now() - startMs);
    return sent.length >= 20 && Math.min(...rounds) >= 3 && stalledCount >= 3;
  });
  isOver = true;
  await bombing;

  assert.deepEqual(refusals, new Set(["MessageTooLarge", "InvalidRecord", "RequestTimedOut"]));
  assert(await idle[0].isClosedByBroker());
  assert.equal((await idle.at(-1).call(apiVersionsApi, {}, 0)).errorCode, 0);
  assert.equal(closings(/ ERROR /), 0);
  const { peak } = residentMegabytes(broker.pid);
  console.log(
    `Peak ${peak.toFixed()} MB; ${sent.length} writes and reads, the slowest pair in ${slowestMs.toFixed()} ms`,
  );
  assert(peak < 256, `${peak} MB were resident`);
});
