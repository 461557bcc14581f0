/** What ConsumerGroupDescribe and ShareGroupDescribe have in common. */
import { ErrorCode } from "../../protocol/errors.ts";
import type { GroupShard } from "../coordinators/groups/shard.ts";
import type { Services } from "../services.ts";
import type { Call } from "./handler.ts";

interface Refusal {
  readonly groupId: string;
  readonly errorCode: ErrorCode;
}

/** A group that is named twice is described once, or a small request could demand a huge response. */
export function describeEach<Described>(
  groupIds: readonly string[],
  groups: Services["groups"],
  permit: Call["permit"],
  describe: (shard: GroupShard, groupId: string) => Promise<Described>,
): Promise<(Described | Refusal)[]> {
  return Promise.all([...new Set(groupIds)].map((groupId) => {
    const refuse = (errorCode: ErrorCode): Described | Refusal => ({ groupId, errorCode });
    const objection = groupId === "" ? ErrorCode.InvalidGroupId : permit.errorCode("group", groupId);
    return objection
      ? refuse(objection)
      : groups.withConfirmedShard<Described | Refusal>(groupId, (shard) => describe(shard, groupId), refuse);
  }));
}
