/**
 * Every kind of careless client at once, or those whose names match `CHAOS_LOADS`. They run until the input ends, and then
 * their outcomes are printed.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { ErrorCode } from "../../../protocol/errors.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { encode, int32 } from "../../../protocol/schema.ts";
import { batchOf } from "../../support/records.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { makeBombs } from "./bombs.ts";
import { connectKafka, sendHttp } from "./target.ts";

const MIB = 1024 * 1024;
const indexes = (count) => Array.from({ length: count }, (_, index) => index);
const [HUGE, LARGE, SMALL] = [50_000_000, 500_000, 50_000].map((bytes) => batchOf(["x".repeat(bytes)]));
const UNFINISHED = new Uint8Array(MIB);
const BOMBS = makeBombs();
const HOST = "Host: localhost\r\n";

/** Runs `work` on a new Kafka connection, and returns the name of its error code. */
const overKafka = (work) => async (run) => {
  using client = await connectKafka();
  return ErrorCode[await work(client, run)];
};

const holdHttp = (request) => async () => {
  using _connection = await sendHttp(request);
  await sleep(30_000);
  return "Held";
};

const leaked = [];

/** By name: how many clients there are, their pause between two runs, and one run. */
const LOADS = {
  "fresh group": [
    1,
    100,
    overKafka(async (client, run) => {
      const partitions = indexes(2000).map((partitionIndex) => ({
        partitionIndex,
        committedOffset: run,
        committedMetadata: "",
      }));
      const request = { groupId: `script-${run}`, topics: [{ name: "wide", partitions }] };
      return (await client.call(offsetCommitApi, request, 8)).topics[0].partitions[0].errorCode;
    }),
  ],
  "fresh producer": [
    1,
    20,
    overKafka(async (client) => {
      const { errorCode, producerId, producerEpoch } = await client.call(initProducerIdApi, { transactionalId: null });
      if (errorCode) return errorCode;
      const records = batchOf(["reading"], { producerId, producerEpoch, baseSequence: 0 });
      const topicData = [{ name: "hundred", partitionData: indexes(100).map((index) => ({ index, records })) }];
      const { responses } = await client.call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, 12);
      return responses[0].partitionResponses[0].errorCode;
    }),
  ],
  "new topic": [1, 50, overKafka(async (client, run) => (await client.tryCreateTopic(`topic-${run}`)).errorCode)],
  "debug topic": [1, 20, overKafka(async (client) => (await client.produce("debug", SMALL)).errorCode)],
  "bulk": [20, 2000, overKafka(async (client) => (await client.produce("backlog", LARGE)).errorCode)],
  "50 MB record": [4, 30_000, overKafka(async (client) => (await client.produce("huge", HUGE)).errorCode)],
  "bomb": [
    9,
    3000,
    overKafka(async (client, run) => (await client.produce("debug", BOMBS[run % BOMBS.length])).errorCode),
  ],
  "open transaction": [
    1,
    1000,
    overKafka(async (client) => {
      await client.call(findCoordinatorApi, { key: "forgetful", keyType: 1 }, 3);
      const requests = new TransactionalRequests("forgetful", { timeoutMs: 900_000 });
      const initialised = await requests.init()(client);
      if (initialised.errorCode) return initialised.errorCode;
      requests.adopt(initialised);
      const { errorCode } = await requests.produce("backlog", ["never ended"])(client);
      if (!errorCode) await sleep(60_000);
      return errorCode;
    }),
  ],
  "idle connection": [2000, 10_000, overKafka(() => sleep(600_000, ErrorCode.None))],
  "unfinished request": [
    50,
    5000,
    overKafka(async (client) => {
      await client.sendBytes(encode(int32, UNFINISHED.length + 1), UNFINISHED);
      return await sleep(10_000, ErrorCode.None);
    }),
  ],
  "deaf Kafka reader": [
    30,
    1000,
    overKafka(async (client) => {
      const { offset: fetchOffset } = await client.listOffset("backlog", -2);
      const topics = [{ topic: "backlog", partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 20 * MIB }] }];
      for (let i = 0; i < 10; i++) client.send(fetchApi, { topics }, 12);
      return await sleep(30_000, ErrorCode.None);
    }),
  ],
  "stalled HTTP reader": [100, 1000, holdHttp(`GET /topics/backlog/records?max_bytes=2000000 HTTP/1.1\r\n${HOST}\r\n`)],
  "POST to an offline partition": [
    16,
    100,
    holdHttp(
      `POST /topics/offline/records HTTP/1.1\r\n${HOST}Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n`,
    ),
  ],
  "leaked HTTP connection": [1, 15, async () => {
    // This process has a limit on open files too.
    if (leaked.push(await sendHttp(`GET /healthz HTTP/1.1\r\n${HOST}\r\n`)) > 10_000) leaked.shift()[Symbol.dispose]();
    return "Held";
  }],
};

const outcomes = {};
for (const [name, [clients, pauseMs, runOnce]] of Object.entries(LOADS)) {
  if (!name.match(Deno.env.get("CHAOS_LOADS") ?? "")) continue;
  const counts = outcomes[name] = {};
  let runs = 0;
  for (const client of indexes(clients)) {
    (async () => {
      for (await sleep(10 * client);; await sleep(pauseMs)) {
        const outcome = await runOnce(runs++).catch(() => "Disconnected");
        counts[outcome] = (counts[outcome] ?? 0) + 1;
      }
    })();
  }
}
await new Response(Deno.stdin.readable).text();
console.log(JSON.stringify(outcomes));
Deno.exit();
