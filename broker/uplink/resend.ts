import type { StoredRecord } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { Services } from "../services.ts";
import { LatestValues } from "./latest_values.ts";
import { fingerprintOf, type Original, originalOf, readRecords } from "./letter.ts";

/**
 * One request to send the dead letters again. Their partition is forwarded like any other, up to where it ended at the
 * request, so each arrives once. A letter that is refused again is written anew at the end.
 */
export class Resend {
  /** By the name of each topic that has letters: the fewest partitions that it can have had. */
  readonly partitionCounts = new Map<string, number>();
  readonly latestValues: LatestValues;
  /** By fingerprint. */
  readonly #lastOffsets = new Map<string, number>();
  #readOffset = 0;

  constructor(
    private readonly services: Pick<Services, "router" | "host" | "config" | "metadata">,
    private readonly partition: TopicIdPartition,
    readonly endOffset: number,
  ) {
    this.latestValues = new LatestValues(services);
  }

  /** Call before each transaction. Throws a `KafkaError`. */
  async readAhead(offset: number): Promise<void> {
    const { services, partition, partitionCounts } = this;
    const [{ startOffset, stableOffset }] = await services.router.listAllOffsets({ partitions: [partition] });
    offset = Math.max(offset, startOffset, this.#readOffset);
    for await (const letter of readRecords(services, partition, offset, stableOffset)) {
      const original = originalOf(letter);
      if (!original) continue;
      const { topicName, index } = original;
      this.#lastOffsets.set(fingerprintOf(original), letter.offset);
      if (letter.offset >= this.endOffset) continue;
      this.latestValues.watch(original);
      partitionCounts.set(topicName, Math.max(partitionCounts.get(topicName) ?? 0, index + 1));
    }
    this.#readOffset = stableOffset;
  }

  /** Undefined if there is nothing to send. Of several letters of one record, only the last counts. */
  open(letter: StoredRecord): Original | undefined {
    // A record that is no letter goes nowhere, and so is kept as one that was refused.
    const topicName = this.services.config.settings["uplink.dead.letter.topic"];
    const original = originalOf(letter) ?? { topicName, index: 0, record: letter };
    return (this.#lastOffsets.get(fingerprintOf(original)) ?? 0) <= letter.offset ? original : undefined;
  }
}
