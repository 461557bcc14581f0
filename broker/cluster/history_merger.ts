/** This node's part when its controller lacks metadata that is committed here. `controller/merge.ts` has the controller's. */
import { sleep } from "../../host/async.ts";
import { type Host, messageOf } from "../../host/mod.ts";
import { KafkaError } from "../../protocol/errors.ts";
import type { LogStore } from "../../storage/log_store.ts";
import * as is from "../base/shape.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import { Image } from "../metadata/image.ts";
import type { Metadata } from "./metadata.ts";
import { MetadataRecord } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import { mergeEarly } from "./early_merge.ts";
import { type Link, method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { snapshotShape } from "../raft/messages.ts";
import type { Quorum } from "./quorum.ts";
import type { Log } from "../../storage/log.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";

const RETRY_MS = 1000;

const mergeMethod = method(
  "mergeHistory",
  is.object({ records: is.array(MetadataRecord), restored: is.array(is.string), term: is.natural }),
  is.nullable(snapshotShape(MetadataRecord)),
);

/** What a merge of metadata needs from replication, which reconciles the records of the two histories. */
export interface RecordRescue {
  /** Treats all that the log holds as committed, until it has been compared with its leader's. */
  presumeCommitted(log: Log): void;
  /** Has the logs searched, once they follow the merged history, for requests that both histories have stored. */
  readonly keyAudit: { request(): Promise<void> };
  /** Has `leader` append the log's records from `offset` on to the target partition. */
  sendRescued(
    leader: Link,
    log: Log,
    target: TopicIdPartition & {
      offset: number;
      isCompacted: boolean;
      source: { index: number; partitionCount: number };
    },
  ): Promise<void>;
}

interface Parts {
  readonly rescue: RecordRescue;
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly logs: LogStore;
  readonly peers: Peers;
  readonly quorum: Quorum;
  readonly metadata: Metadata;
}

/** Runs until the quorum closes. */
export async function mergeWhenDiverged(parts: Parts, signal: AbortSignal): Promise<void> {
  const { host, peers, quorum, quorum: { raft }, metadata } = parts;
  peers.handle(mergeMethod, async ({ records, restored, term }, { peer }) => {
    const command = { kind: "mergeHistory", records, restored } as const;
    // Just after an election, the followers have yet to answer.
    if (!await quorum.until(() => raft.isMajority((id) => quorum.isFollowedBy(id)), peers.timeoutMs / 2)) {
      return await mergeEarly(quorum, metadata, command, { caller: peer.directoryId, term });
    }
    await metadata.submit(command);
    return quorum.snapshot();
  });
  while (await quorum.until(() => raft.hasDiverged, Infinity) && !quorum.isClosed) {
    const leader = raft.leader!;
    try {
      await mergeInto(leader, parts);
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      host.logger.debug(`Cannot merge this node's metadata into the controller's for now: ${messageOf(error)}`);
      await sleep(host.clock, RETRY_MS, signal);
    }
    raft.reconsider(leader);
  }
}

/** Returns once this node follows the merged history, or it is worth trying again. */
async function mergeInto(leader: string, parts: Parts): Promise<void> {
  const { host, logs, peers, quorum, quorum: { raft } } = parts;
  const { commitOffset, term } = raft;
  const controller = await peers.bulkLink(leader);
  const { absentVoters } = quorum;
  const history = { records: quorum.image.snapshot(), restored: restoredVoters(quorum), term };
  const merged = await controller.call(mergeMethod, history);
  if (!merged) return await untilWorthRetrying(parts, absentVoters, term);
  using writeBans = new DisposableStack();
  await rescueConflictingTopics(parts, Image.of(merged.records), writeBans);
  if (logs.all().some(({ log }) => log.requestKeys.size > 0)) await parts.rescue.keyAudit.request();
  if (!raft.hasDiverged || raft.commitOffset !== commitOffset || raft.term !== term) return;
  for (const { log } of logs.all()) parts.rescue.presumeCommitted(log);
  quorum.abandon(merged);
  // The bans stay, since those logs are about to be set aside.
  writeBans.move();
  host.logger.warn("The controller lacked metadata that this node had committed, and has now merged it");
}

/** Electing the same leader again and again would help nobody, so a merge that lacks voters waits for one to return. */
async function untilWorthRetrying({ peers, quorum }: Parts, absentVoters: string[], term: number): Promise<void> {
  const { raft } = quorum;
  const hasChanged = () =>
    absentVoters.some((id) => peers.get(id)) || (raft.leader !== undefined && raft.term !== term);
  // A leader without a majority steps down after two timeouts. If it lasts, or all are there, some voter was merely slow.
  while (!await quorum.until(hasChanged, 3 * peers.timeoutMs) && !quorum.isClosed) {
    if (absentVoters.length === 0 || raft.hasDiverged) return;
  }
}

/** A second history needs a vote that the first had counted on, so a sole voter has gone back whatever it remembers. */
function restoredVoters({ raft: { self, log: { voters } }, restoredVoters }: Quorum): string[] {
  return voters.length === 1 ? voters.filter((id) => id !== self) : restoredVoters;
}

/** Where both histories have created a topic of one name, this node's is about to be set aside, so its records move to the other. */
async function rescueConflictingTopics(
  { config, logs, peers, quorum, rescue }: Parts,
  merged: Image,
  writeBans: DisposableStack,
): Promise<void> {
  for (const { topicName, topicId, index: ownIndex, log } of logs.all()) {
    const mergedTopic = merged.topics.get(topicName);
    const isStranded = mergedTopic && mergedTopic.id !== topicId && quorum.image.topics.get(topicName)?.id === topicId;
    if (!isStranded || merged.deletedTopicIds.has(topicId!) || isInternalTopic(topicName)) continue;
    const partitionCount = quorum.image.topics.get(topicName)!.partitions.length;
    const index = ownIndex % mergedTopic.partitions.length;
    const { leader } = mergedTopic.partitions[index];
    const isCompacted = topicConfig(config, merged, leader, mergedTopic)["cleanup.policy"].includes("compact");
    // Until it has gone over, this node would still take records for its own, and those would be left behind.
    writeBans.use(log.makeReadOnly());
    if (log.endOffset === 0) continue;
    const link = await peers.bulkLink(merged.directoryOf(leader));
    const source = { index: ownIndex, partitionCount };
    await rescue.sendRescued(link, log, { topicId: mergedTopic.id, index, offset: 0, isCompacted, source });
  }
}
