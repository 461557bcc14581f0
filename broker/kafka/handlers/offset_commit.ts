/** The retention time of versions 2-4 and the timestamp of version 1 are ignored: the broker's clock decides. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import type { OffsetEntry } from "../../coordinators/groups/offset_table.ts";
import { handler } from "../handler.ts";
import { commitEach } from "../offset_commits.ts";

export const offsetCommit = handler(
  offsetCommitApi,
  { each: { group: "Read", topic: "Read" } },
  (request, services, { version, permit }) => {
    const { groupId, memberId, groupInstanceId, generationIdOrMemberEpoch: generationId } = request;
    const sender = { memberId, groupInstanceId, generationId, predatesMemberEpochs: version < 9 };
    const commit = (offsets: readonly OffsetEntry[]) =>
      services.groups.withShard(groupId, (shard) => shard.queueCommit({ groupId, sender, offsets }), (code) => code);
    return commitEach(services, request, { version, hasTopicIds: version >= 10, permit, codeFor }, commit);
  },
);

function codeFor(errorCode: ErrorCode, version: number): ErrorCode {
  return errorCode === ErrorCode.GroupIdNotFound && version < 9 ? ErrorCode.IllegalGeneration : errorCode;
}
