/** What the consumers of a classic group tell each other through the coordinator, and how their leader shares out. */
import { array, bytes, decode, encode, int16, int32, nullable, string, struct } from "../schema.ts";
import { inOrder, nested, type TopicPartition } from "./partitions.ts";

/** Later versions of both only add fields at the end. */
const subscription = struct({ version: int16, topics: array(string), userData: nullable(bytes) });
const assignment = struct({
  version: int16,
  topics: array(struct({ name: string, partitions: array(int32) })),
  userData: nullable(bytes),
});

export interface Subscriber {
  readonly memberId: string;
  readonly topics: readonly string[];
}

/** Gives the owner of each partition, which come in order, from among the members that read its topic. */
type Assignor = (partitions: readonly TopicPartition[], readersOf: (topic: string) => string[]) => string[];

/** By the names that the Java client and librdkafka know them by. Both offer the first by default. */
export const ASSIGNORS: Readonly<Record<string, Assignor>> = {
  range: (partitions, readersOf) =>
    nested(partitions, (_) => _).flatMap(({ name, partitions: { length } }) =>
      readersOf(name).flatMap((reader, at, readers) =>
        Array<string>(Math.floor(length / readers.length) + (at < length % readers.length ? 1 : 0)).fill(reader)
      )
    ),
  roundrobin: (partitions, readersOf) =>
    partitions.map(({ topic }, at) => readersOf(topic)[at % readersOf(topic).length]),
};

export function encodeSubscription(topics: readonly string[]): Uint8Array {
  return encode(subscription, { version: 0, topics, userData: null });
}

export function decodeSubscription(metadata: Uint8Array): readonly string[] {
  return decode(subscription, metadata).topics;
}

/** Each member's encoded share of `partitions`, every one of which some member must read. */
export function shareOut(
  assignor: string,
  members: readonly Subscriber[],
  partitions: readonly TopicPartition[],
): { memberId: string; assignment: Uint8Array }[] {
  const ordered = inOrder(partitions);
  const owners = ASSIGNORS[assignor](
    ordered,
    (topic) => members.filter(({ topics }) => topics.includes(topic)).map(({ memberId }) => memberId).sort(),
  );
  return members.map(({ memberId }) => {
    const topics = nested(ordered.filter((_, at) => owners[at] === memberId), ({ partition }) => partition);
    return { memberId, assignment: encode(assignment, { version: 0, topics, userData: null }) };
  });
}

export function decodeAssignment(encoded: Uint8Array): TopicPartition[] {
  if (encoded.length === 0) return [];
  return decode(assignment, encoded).topics.flatMap(({ name, partitions }) =>
    partitions.map((partition) => ({ topic: name, partition }))
  );
}
