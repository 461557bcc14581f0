/** What ShareFetch and ShareAcknowledge have in common. */
import type { RequestOf } from "../../protocol/api.ts";
import { ErrorCode, errorFields, KafkaError, NO_ERROR } from "../../protocol/errors.ts";
import type { shareAcknowledgeApi } from "../../protocol/messages/share_acknowledge.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { type Acknowledgement, Verdict } from "../access/share/in_flight.ts";
import type { Locate, ShareConsumer } from "../access/share/share_consumer.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../config/limits.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { groupConfig } from "../metadata/group_config.ts";
import type { Permission } from "../security/needs.ts";
import type { Services } from "../services.ts";
import type { Call } from "./handler.ts";
import { LeaderHints } from "./leader_hints.ts";

type Request = RequestOf<typeof shareAcknowledgeApi>;
type Batches = Request["topics"][number]["partitions"][number]["acknowledgementBatches"];

export interface Named extends TopicIdPartition {
  readonly batches: Batches;
}

export interface Outcome {
  readonly errorCode: ErrorCode;
  readonly errorMessage: string | null;
}

export const SHARE_NEEDS = {
  whole: ({ groupId }: Pick<Request, "groupId">): Permission[] => groupId === null ? [] : [["Read", "group", groupId]],
  each: { topic: "Read" },
} as const;

export function namedIn({ topics }: Request): Named[] {
  if (topics.reduce((sum, { partitions }) => sum + partitions.length, 0) > MAX_PARTITIONS_IN_CLUSTER) {
    throw new MalformedError("a share request names more partitions than a cluster can have");
  }
  return topics.flatMap(({ topicId, partitions }) =>
    partitions.map(({ partitionIndex: index, acknowledgementBatches: batches }) => ({ topicId, index, batches }))
  );
}

export function locator({ metadata, replicas }: Services, { permit }: Call): Locate {
  return ({ topicId: id, index }) => {
    permit.requireTopic(metadata.image, { id });
    return replicas.leader({ id }, index);
  };
}

export function lockDurationMs({ config, metadata }: Services, { groupId }: ShareConsumer): number {
  return groupConfig(config, metadata.image, groupId)["share.record.lock.duration.ms"];
}

/** They take effect before this returns. */
export function acknowledgeAll(
  consumer: ShareConsumer,
  named: readonly Named[],
  locate: Locate,
  { isRenewAck }: Request,
): Promise<Outcome[]> {
  return Promise.all(named.map(async (each) => {
    try {
      const acknowledgements = parse(each.batches, isRenewAck ? Verdict.Renew : Verdict.Reject);
      const partition = locate(each);
      if (acknowledgements.length > 0) await consumer.acknowledge(partition, acknowledgements);
      return NO_ERROR;
    } catch (error) {
      return errorFields(error);
    }
  }));
}

/** Groups the partitions' parts of a response by topic, and names the leader of those that are led elsewhere. */
export function byTopic<Data extends { partitionIndex: number; errorCode: number; acknowledgeErrorCode?: number }>(
  answers: Iterable<{ topicId: string; data: Data }>,
  services: Services,
  { session }: Call,
) {
  const hints = new LeaderHints(services, session);
  const topics = new Map<string, Data[]>();
  for (const { topicId: id, data } of answers) {
    topics.getOrInsert(id, []).push(data);
    const errorCode = data.errorCode || data.acknowledgeErrorCode;
    // A hint at this very node would have the client ask again without a pause.
    if (
      errorCode &&
      services.metadata.image.topicsById.get(id)?.partitions[data.partitionIndex]?.leader !== services.nodeId
    ) {
      const hinted = { errorCode };
      hints.addTo(hinted, { id }, data.partitionIndex);
      Object.assign(data, hinted, { errorCode: data.errorCode });
    }
  }
  const responses = Array.from(topics, ([topicId, partitions]) => ({ topicId, partitions }));
  return { responses, nodeEndpoints: hints.nodeEndpoints };
}

/** A batch has one type for all its offsets, or one for each. */
function parse(batches: Batches, maxVerdict: Verdict): Acknowledgement[] {
  const parsed: { offset: number; endOffset: number; verdict: Verdict }[] = [];
  for (const { firstOffset, lastOffset, acknowledgeTypes: types } of batches) {
    const count = lastOffset - firstOffset + 1;
    if (count < 1 || firstOffset < (parsed.at(-1)?.endOffset ?? 0)) throw invalid("must be in order of offset");
    if (types.length !== 1 && types.length !== count) throw invalid("need one type, or one for each offset");
    for (let i = 0; i < types.length; i++) {
      const [verdict, offset] = [types[i], firstOffset + i];
      if (verdict < 0 || verdict > maxVerdict) throw invalid(`cannot have type ${verdict} in this request`);
      const endOffset = types.length === 1 ? lastOffset + 1 : offset + 1;
      const last = parsed.at(-1);
      if (last?.endOffset === offset && last.verdict === verdict) last.endOffset = endOffset;
      else parsed.push({ offset, endOffset, verdict });
    }
  }
  return parsed;
}

function invalid(problem: string): KafkaError {
  return new KafkaError(ErrorCode.InvalidRequest, `Acknowledgements ${problem}`);
}
