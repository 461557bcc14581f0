/**
 * Idempotent producers besides Java's, since each client has its own way to recover from a refusal. A program is given
 * the brokers, a topic and its count of partitions. The n-th record that it sends to a partition says n, and it fails
 * unless that is acknowledged at offset n, or by the success of a later batch.
 * It prints its progress as lines of JSON, and flushes when its input ends.
 */
import assert from "node:assert/strict";
import { Process } from "../../scripts/harness/command.ts";
import { goDriver, pythonDriver } from "../interop/builds.ts";
import { CONFLUENT_KAFKA } from "../interop/clients.ts";
import { recordsOf } from "../support/records.ts";
import type { Box } from "./lan.ts";
import { lastReport, untilNewRecordsAre } from "./numbered_load.ts";

export const PARTITIONS = 6;

/** By the name of the client, which is also that of its topic. */
export const PRODUCER_BUILDS: Record<string, () => Promise<string[]>> = {
  "librdkafka": () => pythonDriver("numbered.py", CONFLUENT_KAFKA),
  "franz-go": () => goDriver("numbered"),
};

export class NumberedProducer implements AsyncDisposable {
  private constructor(readonly topic: string, private readonly process: Process) {}

  /** The topic must exist. */
  static async start(box: Box, bootstrapServers: string, topic: string): Promise<NumberedProducer> {
    const command = [...await PRODUCER_BUILDS[topic](), bootstrapServers, topic, `${PARTITIONS}`];
    return new NumberedProducer(topic, new Process(box.inside(command)));
  }

  untilNewRecordsAreAcknowledged(): Promise<void> {
    return untilNewRecordsAre(this.process, "acknowledged");
  }

  /** Returns the count of records. */
  async finish(): Promise<number> {
    this.process.closeInput();
    await this.process.succeed(120_000);
    const { sent, acknowledged } = lastReport(this.process);
    assert.deepEqual(acknowledged, sent);
    return sent.reduce((sum, count) => sum + count);
  }

  /** Fails unless the bytes of a partition's log hold every record that was sent to it, once and in order. */
  checkLog(partition: number, log: Uint8Array): void {
    const name = `${this.topic}-${partition}`;
    const records = recordsOf(log);
    const stray = records.find(({ offset, value }, at) => offset !== at || value !== `${at}`);
    assert(!stray, `Broken promise: record ${stray?.value} is at ${name}@${stray?.offset}`);
    assert.equal(records.length, lastReport(this.process).sent[partition], `Broken promise: the length of ${name}`);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.process[Symbol.asyncDispose]();
  }
}
