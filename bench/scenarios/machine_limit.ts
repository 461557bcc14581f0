import assert from "node:assert/strict";
import { join } from "node:path";
import { denoHost } from "../../host/deno/mod.ts";
import type { Connection } from "../../host/mod.ts";
import { frameRequest } from "../../protocol/api.ts";
import { FrameReader, freeLoan } from "../../protocol/frames.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { concat, type Part } from "../../protocol/writer.ts";
import { cachedDirectory } from "../../scripts/harness/cache.ts";
import { Process, run } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { preparePageCache } from "../data_files.ts";
import { warmUp } from "../franz_client.ts";
import { countWrittenRecords, createTopic } from "../light_client.ts";
import { inRounds } from "../rounds.ts";
import { batchOf, HEADER } from "../wire_client.ts";
import type { Measurement, Scenario } from "./scenario.ts";

const SOURCE = join(import.meta.dirname!, "../plain_server.c");
const BATCHES = 1000;
const BATCH_RECORDS = 1000;
const RECORD_BYTES = 1000;
const IN_FLIGHT = 5;
/** Each transfer takes under a second, so one stall decides a round. */
const ROUNDS = 7;

export const machineLimit: Scenario = {
  name: "machine-limit",
  about:
    `${BATCHES} ready-made batches of 1 MB over one connection, neither syncing, in turn to the broker and to a C ` +
    "program that only appends them, and then back by fetches and by a plain sendfile",

  async measure(contender, { quick }) {
    await using broker = await contender.start({ properties: { "write.caching": true } });
    const records = batchOf(BATCH_RECORDS, RECORD_BYTES);
    const count = BATCHES / (quick ? 20 : 1);
    const megabytes = count * records.length / 1e6;
    await warmUp(broker, quick, RECORD_BYTES);
    const rate = async (task: () => Promise<unknown>) => {
      const startMs = performance.now();
      await task();
      return megabytes * 1000 / (performance.now() - startMs);
    };

    return await inRounds(quick, async (round): Promise<Measurement[]> => {
      await using cleanup = new AsyncDisposableStack();
      const topic = `round-${round}`;
      await createTopic(broker, topic, 1);
      const plain = await startPlainServer(cleanup);
      const topicData = [{ name: topic, partitionData: [{ index: 0, records }] }];
      const produce = [
        concat(frameRequest(produceApi, HEADER, { acks: -1, timeoutMs: 60_000, topicData }) as Uint8Array[]),
      ];
      const fetch = (batch: number) => {
        const partitions = [{ partition: 0, fetchOffset: batch * BATCH_RECORDS, partitionMaxBytes: records.length }];
        return frameRequest(fetchApi, HEADER, {
          maxWaitMs: 1000,
          minBytes: 1,
          isolationLevel: 0,
          topics: [{ topic, partitions }],
        });
      };

      await preparePageCache(megabytes);
      const produced = await rate(() => exchange(broker.bootstrapServers, count, () => produce, 0));
      assert.equal(await countWrittenRecords(broker, topic), count * BATCH_RECORDS);
      await preparePageCache(megabytes);
      const appended = await rate(() => exchange(plain, count, () => produce, 0));
      await run(["sync"], { timeoutMs: 600_000 });
      const fetched = await rate(() => exchange(broker.bootstrapServers, count, fetch, records.length));
      const sent = await rate(async () => assert(await download(plain) > count * records.length));
      return [
        { label: "Produce, MB/s", value: produced, better: "higher" },
        { label: "Plain receive and append, MB/s", value: appended, better: "higher" },
        { label: "Produce ÷ that", value: produced / appended, better: "higher" },
        { label: "Fetch, MB/s", value: fetched, better: "higher" },
        { label: "Plain sendfile, MB/s", value: sent, better: "higher" },
        { label: "Fetch ÷ that", value: fetched / sent, better: "higher" },
      ];
    }, ROUNDS);
  },
};

/** Returns its address. */
async function startPlainServer(cleanup: AsyncDisposableStack): Promise<string> {
  const built = await cachedDirectory("plain-server", [await Deno.readTextFile(SOURCE)], async (cwd) => {
    await run(["cc", "-O2", "-Wall", "-o", "server", SOURCE], { cwd });
  });
  const file = join(await temporaryDirectory(cleanup), "log");
  const server = cleanup.use(new Process([join(built, "server"), file]));
  return `127.0.0.1:${await server.until("its port", () => /\d+(?=\n)/.exec(server.stdout)?.[0])}`;
}

/** Reads the replies without parsing them, so that the client costs the same whoever answers. */
function exchange(
  address: string,
  count: number,
  requestOf: (index: number) => readonly Part[],
  minReplyBytes: number,
): Promise<void> {
  return connected(address, async (connection, buffer) => {
    const replies = new FrameReader(connection, buffer.length, () => freeLoan(buffer));
    for (let sent = 0, answered = 0; answered < count; answered++) {
      while (sent < Math.min(count, answered + IN_FLIGHT)) await connection.send(requestOf(sent++));
      assert((await replies.read())!.length >= minReplyBytes, "A reply lacks its batch");
    }
  });
}

/** Returns the count of bytes. */
function download(address: string): Promise<number> {
  return connected(address, async (connection, buffer) => {
    await connection.send([new Uint8Array(4)]);
    let bytes = 0;
    for (let count; (count = await connection.read(buffer)) > 0;) bytes += count;
    return bytes;
  });
}

async function connected<Result>(
  address: string,
  use: (connection: Connection, buffer: Uint8Array) => Promise<Result>,
): Promise<Result> {
  const [host, port] = address.split(":");
  const connection = await denoHost(console).network.connect({ host, port: Number(port) }, 10_000);
  return await use(connection, new Uint8Array(2 << 20)).finally(() => connection.close());
}
