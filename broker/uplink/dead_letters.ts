import type { StoredRecord } from "../../protocol/records.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { Services } from "../services.ts";

const BATCH_BYTES = 1024 * 1024;
/** These were acknowledged, so none is too large, and none expires before somebody has looked. */
const OVERRIDES = { "max.message.bytes": String(INT_MAX), "cleanup.policy": "delete", "retention.ms": "-1" };

const encoder = new TextEncoder();

/** Stores records that the remote will never take, each with where it was and why. Throws a `KafkaError`. */
export async function bury(
  { metadata, batcher, config }: Services,
  partitionName: string,
  letters: readonly { record: StoredRecord; reason: string }[],
): Promise<void> {
  const name = config.settings["uplink.dead.letter.topic"];
  if (!metadata.image.topics.has(name)) {
    await metadata.submit({
      kind: "createTopic",
      name,
      partitionCount: 1,
      replicationFactor: null,
      overrides: OVERRIDES,
    });
  }
  const { id: topicId, overrides } = metadata.image.topics.get(name)!;
  // A consumer that came before the first letter has had the topic created, with the defaults.
  const changes = Object.fromEntries(Object.entries(OVERRIDES).filter(([key]) => !(key in overrides)));
  if (Object.keys(changes).length > 0) {
    await metadata.submit({ kind: "alterOverrides", target: { topic: name }, changes, replace: false });
  }
  const partition = { topicId, index: 0 };
  await Promise.all(letters.map(({ record, reason }) => {
    const notes = Object.entries({ "rivulet-source": `${partitionName}@${record.offset}`, "rivulet-reason": reason })
      .map(([key, value]) => ({ key: encoder.encode(key), value: encoder.encode(value) }));
    return batcher.write(partition, [{ ...record, headers: [...record.headers, ...notes] }], BATCH_BYTES);
  }));
}
