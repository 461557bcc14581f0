/**
 * A compacted topic keeps the value of a key that arrives last. So a dead letter may be resent to one only while the log
 * that it came from shows it to be the latest of its key.
 */
import type { UplinkContext } from "./context.ts";
import { fingerprintOf, type Original, readRecords } from "./dead_letter.ts";

interface Watched {
  readOffset: number;
  /** By the key of each dead letter: the fingerprint of the last record with that key, if the log holds one. */
  readonly latest: Map<string, string | undefined>;
}

export class LatestValues {
  /** By topic name and partition. */
  readonly #topics = new Map<string, Map<number, Watched>>();

  constructor(private readonly context: Pick<UplinkContext, "router" | "host" | "metadata">) {}

  watch({ topicName, index, record: { key, offset } }: Original): void {
    if (!key) return;
    const watched = this.#topics.getOrInsert(topicName, new Map()).getOrInsert(index, {
      readOffset: offset,
      latest: new Map(),
    });
    watched.readOffset = Math.min(watched.readOffset, offset);
    watched.latest.set(key.toBase64(), undefined);
  }

  /** Reads what is new in the topic's watched partitions. Throws a `KafkaError`. */
  async catchUp(topicName: string): Promise<void> {
    const { context, context: { router, metadata } } = this;
    const topic = metadata.image.topics.get(topicName);
    for (const [index, watched] of this.#topics.get(topicName) ?? []) {
      if (!topic?.partitions[index]) continue;
      const partition = { topicId: topic.id, index };
      const [{ startOffset, stableOffset }] = await router.listAllOffsets({ partitions: [partition] });
      const offset = Math.max(startOffset, watched.readOffset);
      for await (const record of readRecords(context, partition, offset, stableOffset)) {
        const key = record.key?.toBase64();
        if (key === undefined || !watched.latest.has(key)) continue;
        watched.latest.set(key, fingerprintOf({ topicName, index, record }));
      }
      watched.readOffset = stableOffset;
    }
  }

  /** Also true where the log has dropped the record, since a later value or a tombstone may have gone too. */
  mayBeOutdated(original: Original): boolean {
    const { topicName, index, record: { key } } = original;
    if (!key) return false;
    return this.#topics.get(topicName)?.get(index)?.latest.get(key.toBase64()) !== fingerprintOf(original);
  }
}
