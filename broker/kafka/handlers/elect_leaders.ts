import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { electLeadersApi } from "../../../protocol/messages/elect_leaders.ts";
import { type ElectLeaders, keyOf } from "../../metadata/commands.ts";
import type { Metadata } from "../../cluster/metadata.ts";
import { NO_LEADER, type PartitionState } from "../../metadata/records.ts";
import { handler } from "../handler.ts";
import { type SelectedPartitions, selectPartitions } from "../partition_selection.ts";

type Result = { errorCode: ErrorCode; errorMessage: string | null };

interface Election {
  readonly name: ElectLeaders["election"];
  isSatisfied(state: PartitionState): boolean;
  readonly failure: Result;
}

/** Indexed by the request's election type. */
const ELECTIONS: readonly Election[] = [{
  name: "preferred",
  isSatisfied: ({ leader, replicas }) => leader === replicas[0],
  failure: {
    errorCode: ErrorCode.PreferredLeaderNotAvailable,
    errorMessage: "The first replica is down or not in sync",
  },
}, {
  name: "unclean",
  isSatisfied: ({ leader }) => leader !== NO_LEADER,
  failure: { errorCode: ErrorCode.EligibleLeadersNotAvailable, errorMessage: "No replica is able to lead" },
}];

export const electLeaders = handler(
  electLeadersApi,
  { each: { cluster: "Alter" } },
  async ({ electionType, topicPartitions }, { metadata }, { permit }) => {
    const named = topicPartitions && topicPartitions.map(({ topic, partitions }) => [topic, partitions] as const);
    const selected = selectPartitions(metadata.image, permit.covers("cluster") ? named : named ?? []);
    const report = (resultOf: (topic: SelectedPartitions, index: number) => Result) =>
      selected.map((topic) => ({
        topic: topic.name,
        partitionResult: topic.indexes.map((partitionId) => ({ partitionId, ...resultOf(topic, partitionId) }))
          // As in Kafka, a request for all partitions hears only of those that needed an election.
          .filter(({ errorCode }) => named || errorCode !== ErrorCode.ElectionNotNeeded),
      }));
    try {
      permit.require("cluster");
      const election = ELECTIONS[electionType];
      if (!election) throw new KafkaError(ErrorCode.InvalidRequest, `There is no election type ${electionType}`);
      const changed = await hold(election, selected, metadata);
      const replicaElectionResults = report(({ name, topic }, index) => {
        const elected = topic && changed.get(keyOf({ topicId: topic.id, index }));
        if (elected && election.isSatisfied(elected)) return NO_ERROR;
        const state = topic && metadata.image.topicsById.get(topic.id)?.partitions[index];
        if (!state) {
          const errorMessage = `There is no partition ${index} of topic ${quote(name)}`;
          return { errorCode: ErrorCode.UnknownTopicOrPartition, errorMessage };
        }
        return election.isSatisfied(state)
          ? { errorCode: ErrorCode.ElectionNotNeeded, errorMessage: null }
          : election.failure;
      });
      return { replicaElectionResults };
    } catch (error) {
      const failure = errorFields(error);
      return { errorCode: failure.errorCode, replicaElectionResults: report(() => failure) };
    }
  },
);

/** One command for all partitions. Returns the states that it changed, by topic id and index. */
async function hold(
  election: Election,
  selected: readonly SelectedPartitions[],
  metadata: Metadata,
): Promise<Map<string, PartitionState>> {
  const partitions = selected.flatMap(({ topic, indexes }) =>
    indexes.flatMap((index) => topic?.partitions[index] ? [{ topicId: topic.id, index }] : [])
  );
  const records = await metadata.submit({ kind: "electLeaders", election: election.name, partitions });
  return new Map(
    records.filter((record) => record.kind === "partitions")
      .flatMap(({ topicId, changes }) => changes.map(([index, state]) => [keyOf({ topicId, index }), state] as const)),
  );
}
