/** There are no controller listeners, so a voter's endpoint is the one by which this client reaches it as a broker. */
import { ErrorCode, errorFields, NO_ERROR } from "../../../protocol/errors.ts";
import { describeQuorumApi } from "../../../protocol/messages/describe_quorum.ts";
import type { QuorumReport } from "../../cluster/metadata.ts";
import { METADATA_TOPIC } from "../../metadata/topic_names.ts";
import type { Services } from "../../services.ts";
import { reachableBrokers } from "../addresses.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";

const NO_SUCH_QUORUM = {
  errorCode: ErrorCode.UnknownTopicOrPartition,
  errorMessage: `Ask for partition 0 of ${METADATA_TOPIC} alone`,
  leaderId: 0,
  leaderEpoch: 0,
  highWatermark: 0,
  currentVoters: [],
  observers: [],
};

export const describeQuorum = handler(
  describeQuorumApi,
  onCluster("Describe"),
  async (request, services, { session }) => {
    const [{ topicName, partitions } = { topicName: "", partitions: [] }, ...others] = request.topics;
    if (
      topicName !== METADATA_TOPIC || partitions.length !== 1 || partitions[0].partitionIndex !== 0 || others.length
    ) {
      const topics = request.topics.map(({ topicName, partitions }) => ({
        topicName,
        partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, ...NO_SUCH_QUORUM })),
      }));
      return { ...NO_ERROR, topics };
    }
    try {
      const quorum = describe(await services.metadata.describeQuorum(), services);
      const nodes = reachableBrokers(services, session, { includeFencedBrokers: true })
        .filter(({ nodeId }) => quorum.currentVoters.some(({ replicaId }) => replicaId === nodeId))
        .map(({ nodeId, host, port }) => ({ nodeId, listeners: [{ name: session.listener, host, port }] }));
      const topics = [{ topicName, partitions: [{ partitionIndex: 0, ...quorum }] }];
      return { ...NO_ERROR, topics, nodes };
    } catch (error) {
      return { ...errorFields(error), topics: [] };
    }
  },
);

function describe({ leader, term, commitOffset, members }: QuorumReport, { metadata, host }: Services) {
  const idOf = (directoryId: string) => metadata.image.nodeOfDirectory(directoryId)?.id ?? -1;
  const nowMs = host.clock.wallMs();
  const statesOf = (group: QuorumReport["members"]) =>
    group.map(({ directoryId, endOffset, silenceMs }) => {
      const heardMs = Math.round(nowMs - silenceMs);
      return {
        replicaId: idOf(directoryId),
        replicaDirectoryId: directoryId,
        logEndOffset: endOffset,
        lastFetchTimestamp: heardMs,
        // The leader does not remember when a member that is behind was last level with it.
        lastCaughtUpTimestamp: endOffset >= commitOffset ? heardMs : -1,
      };
    }).sort((a, b) => a.replicaId - b.replicaId);
  return {
    ...NO_ERROR,
    leaderId: idOf(leader),
    leaderEpoch: term,
    highWatermark: commitOffset,
    currentVoters: statesOf(members.filter(({ isVoter }) => isVoter)),
    observers: statesOf(members.filter(({ isVoter }) => !isVoter)),
  };
}
