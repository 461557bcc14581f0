import type { IsrChange } from "../metadata/commands.ts";
import type { PartitionState } from "../metadata/records.ts";
import { LEAVING_RATIO, type ReplicaHealth } from "./replica_health.ts";

/**
 * A follower that is this close holds the high watermark back even outside the ISR. Under a steady load it would
 * otherwise always be one round trip short of it, and could never join.
 */
const JOINING_LAG_MS = 1000;
/** A follower that has stalled stays out for this long afterwards, or each pause in the writes would let it back in. */
const PROBATION_MS = 10_000;

interface IsrRules {
  readonly minIsr: number;
  readonly health: ReplicaHealth;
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
  /** Set while it is waited for: the offset at which it stands, and since when, in `ReplicaHealth.awakeMs`. */
  wait?: { offset: number; sinceMs: number };
  /** When it was last found stalled, by the same clock. */
  stalledMs: number;
}

/** What a leader knows of its followers during one leader epoch, and what follows for the ISR and the high watermark. */
export class IsrTracker {
  #proposal?: IsrChange;
  readonly #followers = new Map<number, Follower>();
  #state!: PartitionState;
  #rules!: IsrRules;
  #endOffset: number;

  /** All that earlier leaders committed lies below `epochStartOffset`, however far the high watermark lags. */
  constructor(private readonly self: number, readonly epochStartOffset: number) {
    this.#endOffset = epochStartOffset;
  }

  /** The controller may apply this at any moment until the partition epoch moves, so its additions count as members. */
  get proposal(): IsrChange | undefined {
    return this.#proposal;
  }

  update(state: PartitionState, rules: IsrRules, nowMs: number): void {
    this.#state = state;
    this.#rules = rules;
    if (this.#proposal?.partitionEpoch !== state.partitionEpoch) this.#proposal = undefined;
    for (const id of this.#followers.keys()) if (!state.replicas.includes(id)) this.#followers.delete(id);
    for (const id of state.replicas) {
      if (id === this.self || this.#followers.has(id)) continue;
      const caughtUpMs = state.isr.includes(id) ? nowMs : -Infinity;
      const goal = { offset: this.#endOffset, ms: nowMs };
      this.#followers.set(id, { nodeEpoch: -1, durableOffset: -1, caughtUpMs, goal, stalledMs: -Infinity });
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

  /** The followers that are out of the ISR because they have stopped storing records, although they answer. */
  get stalled(): number[] {
    return [...this.#followers]
      .filter(([id, follower]) => !this.#state.isr.includes(id) && this.#isOnProbation(follower)).map(([id]) => id);
  }

  /** How far the high watermark may go. */
  committable(ownDurableOffset: number, nowMs: number): number {
    const { isr } = this.#state;
    if (isr.length < this.#rules.minIsr) return -1;
    let offset = ownDurableOffset;
    for (const [id, follower] of this.#followers) {
      if (this.#isAwaited(id, follower, nowMs)) offset = Math.min(offset, follower.durableOffset);
    }
    return offset;
  }

  dependsOn(nodeId: number, nowMs: number): boolean {
    const follower = this.#followers.get(nodeId);
    return follower !== undefined && (this.#isAwaited(nodeId, follower, nowMs) || !this.canCommit(nowMs));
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
    for (const [nodeId, follower] of this.#followers) this.#watchProgress(nodeId, follower, highWatermark, nowMs);
    if (this.#proposal || this.#followers.size === 0) return false;
    const { isr, doubted, partitionEpoch } = this.#state;
    const add = [];
    let remove = [];
    for (const [nodeId, follower] of this.#followers) {
      const isMember = isr.includes(nodeId);
      if (isMember && this.#shouldLeave(nodeId, follower, nowMs)) {
        remove.push(nodeId);
        continue;
      }
      // Adding a member again ends the controller's doubt that it kept its records through a restart.
      if (isMember && !doubted?.[nodeId]) continue;
      const hasAllCommitted = follower.durableOffset >= Math.max(highWatermark, this.epochStartOffset);
      if (hasAllCommitted && this.#keepsUp(nodeId, follower, nowMs) && this.#isEligible(nodeId, follower)) {
        add.push({ nodeId, nodeEpoch: follower.nodeEpoch });
      }
    }
    const remaining = new Set([...isr, ...add.map(({ nodeId }) => nodeId)]).difference(new Set(remove));
    if (this.#countReachable([...remaining]) < this.#rules.minIsr) remove = [];
    if (add.length + remove.length > 0) this.#proposal = { partitionEpoch, add, remove };
    return this.#proposal !== undefined;
  }

  #isAwaited(id: number, follower: Follower, nowMs: number): boolean {
    return this.#state.isr.includes(id) || this.#proposal?.add.some(({ nodeId }) => nodeId === id) ||
      this.#isJoining(id, follower, nowMs);
  }

  #lagMs({ durableOffset, caughtUpMs }: Follower, nowMs: number): number {
    return durableOffset >= this.#endOffset ? 0 : nowMs - caughtUpMs;
  }

  #keepsUp(id: number, follower: Follower, nowMs: number): boolean {
    return !this.#rules.isFenced(id) && this.#lagMs(follower, nowMs) <= this.#rules.health.maxLagMs;
  }

  /** An unreachable member is removed even from an idle partition, since the leader check waits for every member. */
  #shouldLeave(id: number, follower: Follower, nowMs: number): boolean {
    const { health, minIsr } = this.#rules;
    const isStalledNow = follower.stalledMs === health.awakeMs;
    return isStalledNow || this.#lagMs(follower, nowMs) > health.maxLagMs ||
      health.isCutOff(id) || health.isTooSlowToStay(id, this.#state.isr, minIsr);
  }

  /** Finds the stalls that neither pings nor a node's own report show, such as a connection that is dropped in silence. */
  #watchProgress(id: number, follower: Follower, highWatermark: number, nowMs: number): void {
    const { health, minIsr, activeEpoch } = this.#rules;
    const { durableOffset } = follower;
    // A node that is down or cut off is not slow, and may return as soon as it has caught up.
    if (!health.isReachable(id) || activeEpoch(id) === undefined) follower.stalledMs = -Infinity;
    // One that was left out for a stall is still watched, so that its probation begins only once the stall is over.
    const isAwaited = this.#state.isr.includes(id) ? highWatermark < this.#endOffset : this.#isOnProbation(follower);
    if (!isAwaited || durableOffset >= this.#endOffset || !health.isReachable(id)) return follower.wait = undefined;
    if (follower.wait?.offset !== durableOffset) follower.wait = { offset: durableOffset, sinceMs: health.awakeMs };
    const excessMs = health.awakeMs - follower.wait.sinceMs - health.maxStallMs;
    if (excessMs <= 0) return;
    // It counts as stalled only if enough other members are much faster than it is.
    const faster = this.#state.isr.filter((other) =>
      other !== id && LEAVING_RATIO * this.#delayMs(other, nowMs) < excessMs
    );
    if (this.#countReachable(faster) >= minIsr) follower.stalledMs = health.awakeMs;
  }

  /** How long a replica, which may be the leader, takes to store a record at present. */
  #delayMs(id: number, nowMs: number): number {
    const follower = this.#followers.get(id);
    return Math.max(this.#rules.health.syncMs(id), follower ? this.#lagMs(follower, nowMs) : 0);
  }

  #countReachable(ids: readonly number[]): number {
    return ids.filter((id) => this.#rules.health.isReachable(id)).length;
  }

  #isOnProbation({ stalledMs }: Follower): boolean {
    return this.#rules.health.awakeMs - stalledMs < PROBATION_MS;
  }

  #isEligible(id: number, follower: Follower): boolean {
    const { health, minIsr, activeEpoch } = this.#rules;
    const { isr } = this.#state;
    // What a follower reported before its last start says nothing of what it holds now.
    if (follower.nodeEpoch !== activeEpoch(id) || !health.isReachable(id)) return false;
    if (this.#isOnProbation(follower) && this.#countReachable(isr) >= minIsr) return false;
    return !health.isTooSlowToJoin(id, isr, minIsr);
  }

  #isJoining(id: number, follower: Follower, nowMs: number): boolean {
    return this.#lagMs(follower, nowMs) < JOINING_LAG_MS && this.#isEligible(id, follower);
  }
}
