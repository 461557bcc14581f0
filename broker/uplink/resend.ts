import type { StoredRecord } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { UplinkContext } from "./context.ts";
import { fingerprintOf, type Original, originalOf, readRecords } from "./dead_letter.ts";
import { LatestValues } from "./latest_values.ts";

/**
 * One request to send the dead letters again. Their partition is forwarded like any other, up to where it ended at the
 * request, so each arrives once. A dead letter that is refused again is written anew at the end.
 */
export class Resend {
  /** By the name of each topic that has dead letters: the fewest partitions that it can have had. */
  readonly partitionCounts = new Map<string, number>();
  readonly latestValues: LatestValues;
  /** By fingerprint. */
  readonly #lastOffsets = new Map<string, number>();
  #readOffset = 0;

  constructor(
    private readonly context: Pick<UplinkContext, "router" | "host" | "config" | "metadata">,
    private readonly partition: TopicIdPartition,
    readonly endOffset: number,
  ) {
    this.latestValues = new LatestValues(context);
  }

  /** Call before each transaction. Throws a `KafkaError`. */
  async readAhead(offset: number): Promise<void> {
    const { context, partition, partitionCounts } = this;
    const [{ startOffset, stableOffset }] = await context.router.listAllOffsets({ partitions: [partition] });
    offset = Math.max(offset, startOffset, this.#readOffset);
    for await (const deadLetter of readRecords(context, partition, offset, stableOffset)) {
      const original = originalOf(deadLetter);
      if (!original) continue;
      const { topicName, index } = original;
      this.#lastOffsets.set(fingerprintOf(original), deadLetter.offset);
      if (deadLetter.offset >= this.endOffset) continue;
      this.latestValues.watch(original);
      partitionCounts.set(topicName, Math.max(partitionCounts.get(topicName) ?? 0, index + 1));
    }
    this.#readOffset = stableOffset;
  }

  /** Undefined if there is nothing to send. Of several dead letters of one record, only the last counts. */
  open(deadLetter: StoredRecord): Original | undefined {
    // A record that is no dead letter goes nowhere, and so is kept as one that was refused.
    const topicName = this.context.config.settings["uplink.dead.letter.topic"];
    const original = originalOf(deadLetter) ?? { topicName, index: 0, record: deadLetter };
    return (this.#lastOffsets.get(fingerprintOf(original)) ?? 0) <= deadLetter.offset ? original : undefined;
  }
}
