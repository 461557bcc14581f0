import type { IsrChange } from "../metadata/commands.ts";
import type { PartitionState } from "../metadata/records.ts";

/**
 * A follower that is this close holds the high watermark back even outside the ISR. Under a steady load it would
 * otherwise always be one round trip short of it, and could never join.
 */
const JOINING_LAG_MS = 1000;

interface IsrRules {
  readonly minIsr: number;
  readonly maxLagMs: number;
  /** The node's epoch if it is active, and so may join an ISR. */
  activeEpoch(nodeId: number): number | undefined;
  isFenced(nodeId: number): boolean;
}

interface Follower {
  /** Both -1 until it has followed in this leader epoch. */
  nodeEpoch: number;
  durableOffset: number;
  /** It has everything that the leader had at this time. */
  caughtUpMs: number;
  /** The leader's end at some later time. Reaching it moves `caughtUpMs` there. */
  goal: { offset: number; ms: number };
}

/** What a leader knows of its followers during one leader epoch, and what follows for the ISR and the high watermark. */
export class IsrTracker {
  /** From when it is made until the partition's epoch moves on, the controller may carry it out at any moment. */
  proposal?: IsrChange;
  readonly #followers = new Map<number, Follower>();
  #state!: PartitionState;
  #rules!: IsrRules;
  #endOffset: number;

  /** All that earlier leaders committed lies below `epochStartOffset`, however far the high watermark lags. */
  constructor(private readonly self: number, readonly epochStartOffset: number) {
    this.#endOffset = epochStartOffset;
  }

  update(state: PartitionState, rules: IsrRules, nowMs: number): void {
    this.#state = state;
    this.#rules = rules;
    if (this.proposal?.partitionEpoch !== state.partitionEpoch) this.proposal = undefined;
    for (const id of this.#followers.keys()) if (!state.replicas.includes(id)) this.#followers.delete(id);
    for (const id of state.replicas) {
      if (id === this.self || this.#followers.has(id)) continue;
      const caughtUpMs = state.isr.includes(id) ? nowMs : -Infinity;
      const goal = { offset: this.#endOffset, ms: nowMs };
      this.#followers.set(id, { nodeEpoch: -1, durableOffset: -1, caughtUpMs, goal });
    }
  }

  appended(endOffset: number, nowMs: number): void {
    for (const follower of this.#followers.values()) {
      if (follower.durableOffset < this.#endOffset) continue;
      follower.caughtUpMs = nowMs;
      follower.goal = { offset: endOffset, ms: nowMs };
    }
    this.#endOffset = endOffset;
  }

  /** The follower's log must be known to match the leader's. */
  stored(nodeId: number, nodeEpoch: number, durableOffset: number, nowMs: number): void {
    const follower = this.#followers.get(nodeId);
    if (!follower) return;
    follower.nodeEpoch = nodeEpoch;
    follower.durableOffset = durableOffset;
    if (durableOffset < follower.goal.offset) return;
    follower.caughtUpMs = follower.goal.ms;
    follower.goal = { offset: this.#endOffset, ms: nowMs };
  }

  /** The records that each follower lacks. Nothing is known of one that has not followed in this epoch. */
  get lags(): [nodeId: number, records: number][] {
    return [...this.#followers].filter(([, { durableOffset }]) => durableOffset >= 0)
      .map(([id, { durableOffset }]) => [id, this.#endOffset - durableOffset]);
  }

  /** How far the high watermark may go. */
  committable(ownDurableOffset: number, nowMs: number): number {
    const { isr } = this.#state;
    if (isr.length < this.#rules.minIsr) return -1;
    let offset = ownDurableOffset;
    for (const [id, follower] of this.#followers) {
      const counts = isr.includes(id) || this.proposal?.add.some(({ nodeId }) => nodeId === id) ||
        this.#isJoining(id, follower, nowMs);
      if (counts) offset = Math.min(offset, follower.durableOffset);
    }
    return offset;
  }

  /** Whether enough of the ISR is live and keeping up for a write to be committed. */
  canCommit(nowMs: number): boolean {
    let count = 1;
    for (const [id, follower] of this.#followers) {
      if (this.#state.isr.includes(id) && this.#keepsUp(id, follower, nowMs)) count++;
    }
    return count >= this.#rules.minIsr;
  }

  /** Makes a proposal if the ISR should change and none is pending. Returns whether it made one. */
  review(highWatermark: number, nowMs: number): boolean {
    if (this.proposal || this.#followers.size === 0) return false;
    const { isr, doubted, partitionEpoch } = this.#state;
    const add = [];
    let remove = [];
    for (const [nodeId, follower] of this.#followers) {
      const hasAllCommitted = follower.durableOffset >= Math.max(highWatermark, this.epochStartOffset);
      const isMember = isr.includes(nodeId);
      if (isMember && this.#lagMs(follower, nowMs) > this.#rules.maxLagMs) remove.push(nodeId);
      // Adding a member again ends the controller's doubt that it kept its records through a restart.
      if (isMember && !doubted?.[nodeId]) continue;
      if (hasAllCommitted && this.#isEligible(nodeId, follower) && this.#keepsUp(nodeId, follower, nowMs)) {
        add.push({ nodeId, nodeEpoch: follower.nodeEpoch });
      }
    }
    if (new Set([...isr, ...add.map(({ nodeId }) => nodeId)]).size - remove.length < this.#rules.minIsr) remove = [];
    if (add.length + remove.length > 0) this.proposal = { partitionEpoch, add, remove };
    return this.proposal !== undefined;
  }

  #lagMs({ durableOffset, caughtUpMs }: Follower, nowMs: number): number {
    return durableOffset >= this.#endOffset ? 0 : nowMs - caughtUpMs;
  }

  #keepsUp(id: number, follower: Follower, nowMs: number): boolean {
    return !this.#rules.isFenced(id) && this.#lagMs(follower, nowMs) <= this.#rules.maxLagMs;
  }

  /** What a follower reported before its last start says nothing of what it holds now. */
  #isEligible(id: number, follower: Follower): boolean {
    return follower.nodeEpoch === this.#rules.activeEpoch(id);
  }

  #isJoining(id: number, follower: Follower, nowMs: number): boolean {
    return this.#isEligible(id, follower) && this.#lagMs(follower, nowMs) < JOINING_LAG_MS;
  }
}
