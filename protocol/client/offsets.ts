/** Where partitions start and end, and where groups have got to. */
import { listOffsetsApi } from "../messages/list_offsets.ts";
import { offsetCommitApi } from "../messages/offset_commit.ts";
import { offsetFetchApi } from "../messages/offset_fetch.ts";
import type { Client } from "./client.ts";
import { acceptedByLeader, Leaders } from "./leaders.ts";
import { byName, flattened, nameOf, nested, type Position, type TopicPartition } from "./partitions.ts";
import { accepted } from "./refusals.ts";

/** These stand where a time may. */
export const LATEST = -1;
export const EARLIEST = -2;

export enum Isolation {
  Uncommitted = 0,
  Committed = 1,
}

/** For each partition in turn, its first record at or after `time`, or its end if it has none. */
export async function positionsAt(
  client: Client,
  partitions: readonly TopicPartition[],
  time: number,
  isolationLevel = Isolation.Uncommitted,
): Promise<Position[]> {
  const ask = async (timestamp: number) => {
    const leaders = new Leaders(client);
    const answers = (await leaders.group(partitions)).values().map((own) =>
      leaders.at(own[0], async (leader) => {
        const topics = nested(own, ({ partition }) => ({ partitionIndex: partition, timestamp }));
        // Later versions add only what tiered storage needs.
        const response = await leader.call(listOffsetsApi, { replicaId: -1, isolationLevel, topics }, {
          maxVersion: 7,
        });
        return flattened(response.topics).map((found) => acceptedByLeader(found, found));
      })
    );
    return byName((await Promise.all(answers)).flat());
  };
  // The end comes first, so that a record which arrives in between is not passed over.
  const ends = time >= 0 ? await client.retry(() => ask(LATEST)) : undefined;
  const found = await client.retry(() => ask(time));
  return partitions.map(({ topic, partition }) => {
    const name = nameOf({ topic, partition });
    const { offset } = found.get(name)!;
    return { topic, partition, offset: offset < 0 && ends ? ends.get(name)!.offset : offset };
  });
}

/** A group's position, with the text that its consumer keeps beside it. */
export interface Commit extends Position {
  readonly metadata?: string;
}

export async function committedPositions(client: Client, groupId: string): Promise<Position[]> {
  return (await commitsOf(client, groupId)).map(({ topic, partition, offset }) => ({ topic, partition, offset }));
}

export function commitsOf(client: Client, groupId: string): Promise<Commit[]> {
  return client.retry(async () => {
    const coordinator = await client.coordinatorOf(groupId);
    const { topics } = accepted(await coordinator.call(offsetFetchApi, { groupId, topics: null }, { maxVersion: 7 }));
    return flattened(topics).map(accepted).filter(({ committedOffset }) => committedOffset >= 0)
      .map(({ topic, partition, committedOffset: offset, metadata }) => ({
        topic,
        partition,
        offset,
        metadata: metadata ?? "",
      }));
  });
}

/** Without a member, the group must have none. */
export function commitPositions(
  client: Client,
  groupId: string,
  positions: readonly Commit[],
  { memberId, generationId } = { memberId: "", generationId: -1 },
): Promise<void> {
  const topics = nested(
    positions,
    ({ partition, offset, metadata = "" }) => ({
      partitionIndex: partition,
      committedOffset: offset,
      committedMetadata: metadata,
    }),
  );
  const request = { groupId, memberId, generationIdOrMemberEpoch: generationId, topics };
  return client.retry(async () => {
    const coordinator = await client.coordinatorOf(groupId);
    flattened((await coordinator.call(offsetCommitApi, request, { maxVersion: 9 })).topics).forEach(accepted);
  });
}
