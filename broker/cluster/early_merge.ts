/**
 * A node with another history stores nothing of the controller's until its own is merged. Where its vote is needed for a
 * majority, the controller could then never commit that merge. So it proposes the merge early, ahead of any commit, and
 * gives the node a snapshot of its whole log. By storing that, the node completes the majority that commits it.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { MergeHistory } from "../metadata/commands.ts";
import { Image } from "../metadata/image.ts";
import type { Metadata } from "./metadata.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Snapshot } from "../raft/messages.ts";
import type { Quorum } from "./quorum.ts";
import type { MetadataRecord } from "../metadata/records.ts";

const STORE_TIMEOUT_MS = 10_000;

/** `caller` follows this node in `term`. Returns null if the merge has to wait for a voter that is away. */
export async function mergeEarly(
  quorum: Quorum,
  metadata: Metadata,
  command: MergeHistory,
  { caller, term }: { caller: string; term: number },
): Promise<Snapshot<MetadataRecord> | null> {
  const { raft } = quorum;
  const isLeading = () => raft.role === "leader" && raft.term === term && !quorum.isClosed;
  if (!isLeading()) throw new KafkaError(ErrorCode.NotController, "This node is not the controller");
  const image = Image.of([...quorum.image.snapshot(), ...quorum.pendingRecords]);
  // Version 1 would take an early entry for proof that those before it are committed.
  const isPossible = image.version >= 2 && !hasConflictingTopics(image, Image.of(command.records)) &&
    raft.isMajority((id) => id === caller || quorum.isFollowedBy(id));
  if (!isPossible) return null;

  const records = metadata.preview(command, image);
  for (const record of records) image.apply(record);
  quorum.propose(records, { isEarly: true });
  const snapshot = raft.log.snapshotAt(raft.log.endOffset, image.snapshot());
  const isStored = () =>
    raft.isMajority((id) => id === caller || (raft.progress.get(id)?.matchOffset ?? 0) >= snapshot.offset);
  await quorum.until(() => !isLeading() || isStored(), STORE_TIMEOUT_MS);
  if (isLeading() && isStored()) return snapshot;
  throw new KafkaError(ErrorCode.RequestTimedOut, "The controller could not store the merge");
}

/** Their records must move before the caller gives up its history, and that takes a controller that can commit. */
function hasConflictingTopics(ours: Image, theirs: Image): boolean {
  return theirs.topics.values().some(({ name, id }) =>
    !isInternalTopic(name) && !ours.deletedTopicIds.has(id) && (ours.topics.get(name)?.id ?? id) !== id
  );
}
