import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { txnOffsetCommitApi } from "../../../protocol/messages/txn_offset_commit.ts";
import { handler } from "../handler.ts";
import { commitEach } from "../offset_commits.ts";

export const txnOffsetCommit = handler(txnOffsetCommitApi, {
  each: { transactionalId: "Write", group: "Read", topic: "Read" },
}, (request, services, { version, permit }) => {
  const { transactionalId, producerId, producerEpoch } = request;
  const { groupId, memberId, groupInstanceId, generationIdOrMemberEpoch: generationId } = request;
  // From version 5 a producer sends no AddOffsetsToTxn first.
  const admission = { transactionalId, producerId, producerEpoch, joins: version >= 5 };
  return commitEach(services, request, { version, hasTopicIds: version >= 6, permit, codeFor }, (offsets) => {
    return services.groups.withShard(groupId, (shard) => {
      const commit = () =>
        shard.commitOffsets(groupId, { memberId, groupInstanceId, generationId }, offsets, admission);
      return services.participant.admit(shard.log.partition, admission, commit)
        .catch((error) => errorFields(error).errorCode);
    }, (errorCode) => errorCode);
  });
});

function codeFor(errorCode: ErrorCode, version: number): ErrorCode {
  switch (errorCode) {
    case ErrorCode.NotLeaderOrFollower:
      return ErrorCode.NotCoordinator;
    case ErrorCode.TransactionAbortable:
      return version >= 4 ? errorCode : ErrorCode.InvalidTxnState;
    case ErrorCode.GroupIdNotFound:
    case ErrorCode.StaleMemberEpoch:
      return version >= 6 ? errorCode : ErrorCode.IllegalGeneration;
    default:
      return errorCode;
  }
}
