/** How the leader of a classic group shares out the partitions. */
import { decodeAssignment, encodeAssignment } from "../consumer_protocol.ts";
import { inOrder, nested, type TopicPartition } from "./partitions.ts";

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
    return { memberId, assignment: encodeAssignment(topics) };
  });
}

export function partitionsIn(encoded: Uint8Array): TopicPartition[] {
  return decodeAssignment(encoded).topics.flatMap(({ name, partitions }) =>
    partitions.map((partition) => ({ topic: name, partition }))
  );
}
