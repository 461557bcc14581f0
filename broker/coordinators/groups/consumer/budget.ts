import { OVERHEAD_BYTES } from "../classic/members.ts";
import type { Member } from "./records.ts";

/** For a partition in a target assignment, and as much again for it in a current assignment. */
export const PARTITION_BYTES = 96;
/** Covers a member's tables, ids and address, so that its size is the same when it rejoins with new ones. */
const MEMBER_BYTES = 3072;
const NAME_BYTES = 32;

export function bytesOf(member: Member | undefined): number {
  if (!member) return 0;
  const texts = [member.clientId, member.subscribedTopicRegex ?? "", ...member.subscribedTopicNames];
  const protocols = member.classic?.protocols ?? [];
  return texts.reduce((sum, text) => sum + NAME_BYTES + text.length, MEMBER_BYTES) +
    protocols.reduce((sum, { name, metadata }) => sum + OVERHEAD_BYTES + name.length + metadata.length, 0);
}
