import type { Clock } from "../../host/mod.ts";
import { TokenBucket } from "../base/token_bucket.ts";
import { rateConfig, replicasConfig, type Side } from "../config/throttles.ts";
import type { Image } from "../metadata/image.ts";
import { NO_LEADER, type Overrides, type TopicState } from "../metadata/records.ts";
import type { Partition } from "../partitions/partition.ts";

const BURST_SECONDS = 1;
const RECOUNT_MS = 1000;

/** One follower's copy of a partition that this node leads. */
export interface Copy {
  readonly partition: Partition;
  readonly nodeId: number;
}

interface Limit {
  readonly bucket: TokenBucket;
  readonly bytesPerSecond: number;
}

/**
 * Applies Kafka's replication throttles. Batches are pushed, so the leader keeps to the follower's rate too: it takes an
 * equal part of it with the other leaders from which that follower has throttled copies to make.
 */
export class CopyThrottle {
  readonly #own = new TokenBucket(BURST_SECONDS);
  readonly #byFollower = new Map<number, TokenBucket>();
  readonly #lists = new WeakMap<Overrides, Record<Side, ReadonlySet<string>>>();
  readonly #leaderCounts = new Map<number, number>();
  #countedMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly metadata: { readonly image: Image },
  ) {}

  /** A copy that writes depend on is never throttled. */
  bytesPerSecond(copy: Copy): number {
    return Math.min(...this.#limitsOn(copy).map(({ bytesPerSecond }) => bytesPerSecond));
  }

  /** Counts bytes as sent, and returns how long the next must wait. */
  take(copy: Copy, bytes: number): number {
    const nowMs = this.clock.monotonicMs();
    return Math.max(
      0,
      ...this.#limitsOn(copy).map(({ bucket, bytesPerSecond }) => bucket.take(bytes, bytesPerSecond, nowMs)),
    );
  }

  #limitsOn({ partition, nodeId }: Copy): Limit[] {
    const { topicId, index } = partition.id;
    const topic = this.metadata.image.topicsById.get(topicId);
    if (!topic || partition.dependsOn(nodeId)) return [];
    const self = partition.state.leader;
    const ownRate = this.#isListed("leader", topic, index, self) && this.#rateOf("leader", self);
    const followerRate = this.#isListed("follower", topic, index, nodeId) && this.#rateOf("follower", nodeId);
    const limits: Limit[] = ownRate ? [{ bucket: this.#own, bytesPerSecond: ownRate }] : [];
    if (followerRate) {
      const bucket = this.#byFollower.getOrInsertComputed(nodeId, () => new TokenBucket(BURST_SECONDS));
      limits.push({ bucket, bytesPerSecond: followerRate / this.#countLeadersOf(nodeId) });
    }
    return limits;
  }

  #isListed(side: Side, { overrides }: TopicState, index: number, nodeId: number): boolean {
    if (!overrides[replicasConfig(side)]) return false;
    const listOf = (side: Side) => new Set(overrides[replicasConfig(side)]?.split(","));
    const lists = this.#lists.getOrInsertComputed(
      overrides,
      () => ({ leader: listOf("leader"), follower: listOf("follower") }),
    );
    return lists[side].has("*") || lists[side].has(`${index}:${nodeId}`);
  }

  /** NaN if there is none. */
  #rateOf(side: Side, nodeId: number): number {
    const { brokerOverrides } = this.metadata.image;
    return Number(brokerOverrides.get(nodeId)?.[rateConfig(side)] ?? brokerOverrides.get(null)?.[rateConfig(side)]);
  }

  #countLeadersOf(nodeId: number): number {
    const nowMs = this.clock.monotonicMs();
    if (nowMs - this.#countedMs >= RECOUNT_MS) {
      this.#leaderCounts.clear();
      this.#countedMs = nowMs;
    }
    return this.#leaderCounts.getOrInsertComputed(nodeId, () => {
      const leaders = new Set<number>();
      for (const topic of this.metadata.image.topics.values()) {
        topic.partitions.forEach(({ leader, replicas, isr }, index) => {
          const isCopying = leader !== NO_LEADER && replicas.includes(nodeId) && !isr.includes(nodeId);
          if (isCopying && this.#isListed("follower", topic, index, nodeId)) leaders.add(leader);
        });
      }
      return Math.max(1, leaders.size);
    });
  }
}
