import { ErrorCode, KafkaError, quote } from "../../../../protocol/errors.ts";
import type { Member } from "./records.ts";

export const MAX_BUDGET_BYTES = 32 * 1024 * 1024;
/** For a partition in a target assignment, and as much again for it in a current assignment. */
export const PARTITION_BYTES = 96;
/** Covers a member's ids and address, so that its size is the same when it rejoins with new ones. */
const MEMBER_BYTES = 1024;
const NAME_BYTES = 32;

export function bytesOf(member: Member | undefined): number {
  if (!member) return 0;
  const texts = [member.clientId, member.subscribedTopicRegex ?? "", ...member.subscribedTopicNames];
  return texts.reduce((sum, text) => sum + NAME_BYTES + text.length, MEMBER_BYTES);
}

/**
 * Roughly how much memory the consumer groups of one shard hold. Only what a member asks for can be refused: topics
 * that come or grow may exceed the budget, and existing members carry on.
 */
export class Budget {
  #spentBytes = 0;

  constructor(private readonly warn: (message: string) => void) {}

  /** Negative for a refund. */
  charge(bytes: number): void {
    this.#spentBytes += bytes;
  }

  requireRoom(groupId: string, bytes: number): void {
    if (bytes <= 0 || this.#spentBytes + bytes <= MAX_BUDGET_BYTES) return;
    const message = `Group ${quote(groupId)} cannot grow: its coordinator partition would hold over ` +
      `${MAX_BUDGET_BYTES} bytes for members and their partitions; stop some, or subscribe to fewer topics`;
    this.warn(message);
    throw new KafkaError(ErrorCode.PolicyViolation, message);
  }
}
