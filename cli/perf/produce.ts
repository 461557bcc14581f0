import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Producer } from "../../protocol/client/producer.ts";
import { quote } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import { withClient } from "../connect.ts";
import { EXIT_CODE_FOR_INTERRUPT, interruption } from "../interrupt.ts";
import { producerOptionsOf, type WritingOptions } from "../produce/settings.ts";
import { showProgress } from "../progress.ts";
import { oneTopic } from "../selection.ts";
import { refuseValue } from "../values.ts";
import { Meter } from "./meter.ts";

interface Options extends WritingOptions {
  readonly numRecords: number;
  readonly recordSize: number;
  readonly throughput: number;
  readonly reportingInterval?: number;
}

interface Timed extends NewRecord {
  readonly sentMs: number;
}

/** More than a batch, so that no codec finds one value in another. */
const LETTERS_BYTES = 4 * 1024 * 1024;
/** Sent in one go, during which no acknowledgement is noticed. */
const BURST_BYTES = 64 * 1024;

export async function produce(options: Options): Promise<void> {
  const { numRecords, recordSize, throughput } = options;
  if (throughput === 0) refuseValue("--throughput", "0", "give records a second, or -1 for no limit");
  const topic = oneTopic(options);
  const settings = await producerOptionsOf(options);
  const letters = new Uint8Array(LETTERS_BYTES + recordSize).map(() => 65 + Math.random() * 26);
  const burst = Math.ceil(BURST_BYTES / Math.max(recordSize, 64));

  await withClient(options, `produce to ${quote(topic)}`, async (client) => {
    const producer = await Producer.open<Timed>(client, topic, {
      ...settings,
      onAcknowledged(records) {
        const nowMs = performance.now();
        for (const { sentMs } of records) meter.latencies.add(nowMs - sentMs);
        meter.count(records.length, records.length * recordSize);
      },
    });
    const interrupted = interruption("there is no result");
    const startMs = performance.now();
    const meter = new Meter(startMs);
    {
      using _progress = showProgress(() => meter.progress(), options.reportingInterval);
      for (let sent = 0; sent < numRecords && !interrupted.aborted; await producer.room()) {
        const [sentMs, timestamp] = [performance.now(), Date.now()];
        const due = throughput < 0 ? Infinity : 1 + Math.floor((sentMs - startMs) * throughput / 1000);
        for (const end = Math.min(numRecords, due, sent + burst); sent < end; sent++) {
          const at = sent * recordSize % LETTERS_BYTES;
          producer.send({ key: null, value: letters.subarray(at, at + recordSize), timestamp, sentMs });
        }
        await (sent === due ? sleep(1) : nextTurn());
      }
      await producer.flush();
    }
    meter.report(options);
    if (interrupted.aborted) Deno.exitCode = EXIT_CODE_FOR_INTERRUPT;
  });
}
