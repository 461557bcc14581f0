/** One member's fetching and acknowledging at this node. It knows nothing of the protocol by which the member asks. */
import { sleep } from "../../../host/async.ts";
import { logBug } from "../../../host/log_bug.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import { longPoll } from "../../partitions/long_poll.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Acknowledgement, Demand } from "./in_flight.ts";
import type { Acquired, ShareContext, SharePartition } from "./share_partition.ts";
import type { SharePartitions, ShareSlot } from "./share_partitions.ts";

const PARTITION_BYTES = 256;

export interface ShareLimits extends Demand {
  readonly minBytes: number;
  readonly maxBytes: number;
  readonly maxWaitMs: number;
  readonly signal: AbortSignal;
}

/** Throws a `KafkaError` unless the partition is led here, and the member may read it. */
export type Locate = (id: TopicIdPartition) => Partition;

/** Has only the partitions with records or an error. The caller owns the slices. */
export type Shares = Map<TopicIdPartition, Acquired | KafkaError>;

interface Source {
  readonly id: TopicIdPartition;
  readonly partition: Partition;
  readonly slot: ShareSlot;
}

export const keyOf = ({ topicId, index }: TopicIdPartition) => `${topicId} ${index}`;

export class ShareConsumer {
  readonly #wanted = new Map<string, TopicIdPartition>();
  /** Also those that it wants no more, while it holds their records. */
  readonly #slots = new Map<string, ShareSlot>();
  #heldBytes = 0;
  #turn = 0;
  #fetchCount = 0;
  #isClosed = false;

  constructor(
    private readonly context: ShareContext,
    private readonly partitions: SharePartitions,
    readonly groupId: string,
    readonly memberId: string,
  ) {}

  get isClosed(): boolean {
    return this.#isClosed;
  }

  get wanted(): TopicIdPartition[] {
    return [...this.#wanted.values()];
  }

  wants(id: TopicIdPartition): boolean {
    return this.#wanted.has(keyOf(id));
  }

  /** Returns false if there is no memory for it. */
  want(id: TopicIdPartition): boolean {
    const key = keyOf(id);
    if (this.#wanted.has(key)) return true;
    if (!this.context.memory.shares.groups.fits(PARTITION_BYTES)) return false;
    this.#wanted.set(key, id);
    this.#slots.get(key)?.doubt();
    this.#account();
    return true;
  }

  forget(id: TopicIdPartition): void {
    this.#wanted.delete(keyOf(id));
    this.#leaveIfUnused(keyOf(id));
    this.#account();
  }

  /** Takes effect before it returns, and resolves once that is durable. */
  async acknowledge(partition: Partition, acknowledgements: readonly Acknowledgement[]): Promise<void> {
    const shared = this.#slots.get(keyOf(partition.id))?.current;
    if (!shared) throw new KafkaError(ErrorCode.InvalidRecordState, `This member holds nothing of ${partition.name}`);
    await shared.acknowledge(this.memberId, acknowledgements);
  }

  /** Acquires records of the partitions that it wants. Waits for `minBytes`, unless one fails. */
  fetch(locate: Locate, limits: ShareLimits): Promise<Shares> {
    for (const key of this.#slots.keys()) this.#leaveIfUnused(key);
    this.#fetchCount++;
    const { clock } = this.context.host;
    const startMs = clock.monotonicMs();
    const shares: Shares = new Map();
    const sources = this.#sources(locate, shares);
    const turn = this.#turn;
    let wake: () => void;
    return longPoll(clock, {
      maxWaitMs: limits.maxWaitMs,
      signal: limits.signal,
      watch: (onChange) => {
        wake = onChange;
        return sources.flatMap(({ partition, slot }) => [partition.watch(wake), slot.watch(wake)]);
      },
      attempt: async (isLast) => {
        // A member that has fetched again, as on a new connection, would never see what this fetch took.
        if (this.#isClosed || this.#turn !== turn) return shares;
        const due = await this.#findDue(sources, locate, limits.maxRecords, shares);
        const mayWait = () => !isLast && shares.size === 0;
        if (mayWait() && (due.size === 0 || !await hasMinBytes(due, limits, shares)) && mayWait()) return undefined;
        await forEach(due, shares, (shared) => shared.confirmLeadership(startMs));
        await this.#acquire(due, limits, shares);
        if (!mayWait()) return shares;
        // Other members came first, or there were only markers. A pause keeps a long run of those from holding up the node.
        await sleep(clock, 0);
        wake();
      },
    }).finally(() => this.#fetchCount--);
  }

  /** Releases what it holds. */
  close(): void {
    this.#isClosed = true;
    const slots = [...this.#slots.values()];
    this.#slots.clear();
    this.#wanted.clear();
    this.#account();
    for (const slot of slots) {
      slot.current?.releaseAllOf(this.memberId);
      slot.changes.notify();
      this.#leave(slot);
    }
  }

  #leaveIfUnused(key: string): void {
    const slot = this.#slots.get(key);
    if (!slot || this.#wanted.has(key) || this.#fetchCount > 0 || slot.current?.isHeldBy(this.memberId)) return;
    this.#slots.delete(key);
    this.#account();
    this.#leave(slot);
  }

  #leave(slot: ShareSlot): void {
    this.partitions.leave(slot).catch((error) => logBug(this.context.host.logger, "Leaving a share partition", error));
  }

  /** Each fetch begins with another partition, so that a busy one starves none. */
  #sources(locate: Locate, shares: Shares): Source[] {
    const { wanted } = this;
    wanted.push(...wanted.splice(0, this.#turn++ % wanted.length));
    return wanted.flatMap((id) => {
      try {
        const partition = locate(id);
        return [{ id, partition, slot: this.#slots.get(keyOf(id)) ?? this.#join(partition) }];
      } catch (error) {
        noteRefusal(shares, id, error);
        return [];
      }
    });
  }

  #join(partition: Partition): ShareSlot {
    const slot = this.partitions.join(this.groupId, partition);
    this.#slots.set(keyOf(partition.id), slot);
    this.#account();
    // The group may have been empty before this member came.
    slot.doubt();
    return slot;
  }

  /** As many partitions with available records as it takes to meet the demand. */
  async #findDue(sources: readonly Source[], locate: Locate, maxRecords: number, shares: Shares): Promise<Due> {
    const unready = sources.filter(({ slot }) => !slot.isReady);
    await Promise.all(unready.map(async ({ id, slot }) => {
      try {
        await slot.prepare(locate(id));
      } catch (error) {
        noteRefusal(shares, id, error);
      }
    }));
    const due: Due = new Map();
    for (const { id, slot: { current } } of sources) {
      const count = maxRecords > 0 && current && !shares.has(id) ? current.countAvailable(maxRecords) : 0;
      if (count > 0) due.set(id, current!);
      maxRecords -= count;
    }
    return due;
  }

  async #acquire(due: Due, { maxRecords, maxBytes, isExact }: ShareLimits, shares: Shares): Promise<void> {
    maxBytes = Math.min(maxBytes, this.context.config.settings["fetch.max.bytes"]);
    let atLeastOne = true;
    for (const [id, shared] of due) {
      if (shares.has(id)) continue;
      const acquired = await shared.acquire(this, { maxRecords, isExact }, { maxBytes, atLeastOne })
        .catch((error) => noteRefusal(shares, id, error));
      if (!acquired) continue;
      shares.set(id, acquired);
      maxRecords -= acquired.recordCount;
      maxBytes -= acquired.slice.length;
      atLeastOne = false;
    }
  }

  #account(): void {
    const bytes = (this.#wanted.size + this.#slots.size) * PARTITION_BYTES;
    this.context.memory.shares.groups.take(bytes - this.#heldBytes);
    this.#heldBytes = bytes;
  }
}

type Due = Map<TopicIdPartition, SharePartition>;

async function hasMinBytes(due: Due, { minBytes, maxBytes, maxRecords }: ShareLimits, shares: Shares) {
  if (minBytes <= 1) return true;
  let bytes = 0;
  await forEach(due, shares, async (shared) => {
    const available = await shared.measureAvailable(maxRecords, minBytes);
    bytes += available;
  });
  return bytes >= Math.min(minBytes, maxBytes);
}

function forEach(due: Due, shares: Shares, task: (shared: SharePartition) => Promise<void>): Promise<unknown> {
  return Promise.all(Array.from(due, ([id, shared]) => task(shared).catch((error) => noteRefusal(shares, id, error))));
}

function noteRefusal(shares: Shares, id: TopicIdPartition, error: unknown): undefined {
  if (!(error instanceof KafkaError)) throw error;
  shares.set(id, error);
}
