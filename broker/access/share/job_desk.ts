/**
 * A leader's side of the job queue: it locks and settles records for workers that have no session and may ask any node.
 * jobs.ts is the other side. Waiting locks nothing, so a worker that leaves during a wait costs no record a delivery.
 */
import { Alarm } from "../../../host/async.ts";
import { logBug } from "../../../host/log_bug.ts";
import { ErrorCode, errorFields, isRefusal } from "../../../protocol/errors.ts";
import * as is from "../../base/shape.ts";
import { TopicIdPartition } from "../../metadata/commands.ts";
import { groupConfig } from "../../metadata/group_config.ts";
import { longPoll } from "../../partitions/long_poll.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Replicas } from "../../partitions/replicas.ts";
import { method } from "../../peers/link.ts";
import { ClaimId, Receipt } from "./claims.ts";
import { Verdict } from "./in_flight.ts";
import type { ShareContext, SharePartition } from "./share_partition.ts";
import type { SharePartitions, ShareSlot } from "./share_partitions.ts";

/** How long a partition stays loaded after its last lock could have lapsed, and so knows which receipts are stale. */
const LINGER_MS = 600_000;
const SWEEP_MS = 60_000;

const Range = is.object({ offset: is.natural, endOffset: is.natural });

/** Partitions of one topic at one leader, in the order in which to try them. `mark` is from `openShareGroup`. */
const Wanted = is.object({ groupId: is.string, mark: is.string, topicId: is.string, indexes: is.array(is.natural) });
export type Wanted = is.Infer<typeof Wanted>;

const Claim = is.object({
  ...TopicIdPartition.fields,
  id: ClaimId,
  deliveries: is.array(is.object({ ...Range.fields, deliveryCount: is.natural })),
});
export type Claim = is.Infer<typeof Claim>;

/** `refusal` tells of a partition that may have more. */
const Claimed = is.object({
  claims: is.array(Claim),
  refusal: is.optional(is.object({ errorCode: is.integer, errorMessage: is.string })),
});
type Claimed = is.Infer<typeof Claimed>;

const Place = is.object({ groupId: is.string, ...TopicIdPartition.fields });
type Place = is.Infer<typeof Place>;

const Settlement = is.object({
  ...Place.fields,
  verdict: (value: unknown): value is Verdict => is.natural(value) && value in Verdict,
  receipts: is.array(Receipt),
});

/** Answers whether a claim is worth trying. */
export const awaitJobsMethod = method(
  "awaitJobs",
  is.object({ ...Wanted.fields, maxWaitMs: is.number }),
  is.object({ isDue: is.boolean }),
);
export const claimJobsMethod = method("claimJobs", is.object({ ...Wanted.fields, maxRecords: is.natural }), Claimed);
export const putBackJobsMethod = method(
  "putBackJobs",
  is.object({ ...Place.fields, id: ClaimId, unused: is.array(Range), empty: is.array(Range) }),
  is.nothing,
);
export const settleJobsMethod = method("settleJobs", Settlement, is.array(is.boolean));

interface Entry {
  readonly slot: ShareSlot;
  keepUntilMs: number;
  mark?: string;
}

interface Source {
  readonly groupId: string;
  readonly partition: Partition;
  readonly slot: ShareSlot;
}

export class JobDesk {
  readonly #entries = new Map<string, Entry>();
  readonly #sweep: Alarm;

  constructor(
    private readonly context: ShareContext & { readonly replicas: Replicas },
    private readonly partitions: SharePartitions,
  ) {
    const { host, peers } = context;
    this.#sweep = new Alarm(host.clock, () => this.#leaveIdle(this.#nowMs));
    peers.handle(awaitJobsMethod, (request) => this.#await(request, request.maxWaitMs));
    peers.handle(claimJobsMethod, (request) => this.#claim(request, request.maxRecords));
    peers.handle(putBackJobsMethod, ({ id, unused, empty, ...place }) => {
      this.#entries.get(keyOf(place))?.slot.current?.putBack(id, unused, empty);
    });
    peers.handle(settleJobsMethod, (request) => this.#settle(request));
  }

  /** Call once the router is closed. */
  close(): void {
    this.#leaveIdle(Infinity);
    this.#sweep[Symbol.dispose]();
  }

  get #nowMs(): number {
    return this.context.host.clock.monotonicMs();
  }

  #await({ indexes, ...wanted }: Wanted, maxWaitMs: number): Promise<{ isDue: boolean }> {
    const sources = indexes.map((index) => this.#source({ ...wanted, index }, wanted.mark));
    return longPoll(this.context.host.clock, {
      maxWaitMs,
      signal: this.context.router.closed,
      watch: (wake) => sources.flatMap(({ partition, slot }) => [partition.watch(wake), slot.changes.add(wake)]),
      attempt(isLast) {
        const isDue = sources.some(({ slot }) => !slot.isReady || slot.current!.countClaimable(1) > 0);
        return Promise.resolve(isDue || isLast ? { isDue } : undefined);
      },
    });
  }

  async #claim({ indexes, ...wanted }: Wanted, maxRecords: number): Promise<Claimed> {
    const startMs = this.#nowMs;
    let refusal: Claimed["refusal"];
    const refused = (error: unknown): undefined => void (refusal = errorFields(error));
    const ready = await Promise.all(
      indexes.map((index) =>
        Promise.try(() => this.#prepare(this.#source({ ...wanted, index }, wanted.mark))).catch(refused)
      ),
    );
    const claims: Claim[] = [];
    const untried = ready.filter((shared) => shared !== undefined);
    // Other workers may come first while the leadership is confirmed, and the remaining partitions then get their turn.
    while (maxRecords > 0 && untried.length > 0) {
      const due: SharePartition[] = [];
      for (let room = maxRecords; room > 0 && untried.length > 0;) {
        const shared = untried.shift()!;
        const count = shared.countClaimable(room);
        if (count > 0 || !isUsable(shared)) due.push(shared);
        room -= count;
      }
      const confirmed = due.map((shared) => shared.confirmLeadership(startMs).then(() => shared, refused));
      for (const shared of await Promise.all(confirmed)) {
        if (!shared) continue;
        if (!isUsable(shared)) refused(shared.partition.notLeader());
        const claim = shared.claim(maxRecords);
        if (!claim) continue;
        claims.push({ topicId: wanted.topicId, index: shared.partition.id.index, ...claim });
        for (const { offset, endOffset } of claim.deliveries) maxRecords -= endOffset - offset;
      }
    }
    return { claims, refusal };
  }

  async #settle({ receipts, verdict, ...place }: is.Infer<typeof Settlement>): Promise<boolean[]> {
    const startMs = this.#nowMs;
    const source = this.#source(place);
    let shared: SharePartition;
    try {
      shared = await this.#prepare(source);
    } catch (error) {
      // The group has been deleted.
      if (isRefusal(error, ErrorCode.UnknownTopicOrPartition)) return receipts.map(() => false);
      throw error;
    }
    // A renewal writes nothing, so no coordinator would tell a leader that it has been replaced, or the group reset.
    if (verdict === Verdict.Renew) await Promise.all([shared.confirmLeadership(startMs), shared.confirmHold()]);
    if (!shared.isCurrent) throw source.partition.notLeader();
    return await shared.settle(receipts, verdict);
  }

  #source(place: Place, mark?: string): Source {
    const { config, metadata, replicas, router } = this.context;
    const { groupId, topicId, index } = place;
    const partition = replicas.leader({ id: topicId }, index);
    if (router.closed.aborted) throw partition.notLeader();
    const entry = this.#entries.getOrInsertComputed(keyOf(place), () => (
      { slot: this.partitions.join(groupId, partition), keepUntilMs: 0 }
    ));
    const lockMs = groupConfig(config, metadata.image, groupId)["share.record.lock.duration.ms"];
    entry.keepUntilMs = Math.max(entry.keepUntilMs, this.#nowMs + lockMs + LINGER_MS);
    this.#sweep.ringWithin(SWEEP_MS);
    if (mark !== undefined && mark !== entry.mark) {
      entry.mark = mark;
      entry.slot.doubt();
    }
    return { groupId, partition, slot: entry.slot };
  }

  /** A script may post its jobs before it starts a worker, so a group that has not chosen starts at the earliest. */
  async #prepare({ groupId, partition, slot }: Source): Promise<SharePartition> {
    if (!slot.isReady) {
      const hasChosen = this.context.metadata.image.groupOverrides.get(groupId)?.["share.auto.offset.reset"];
      await slot.prepare(partition, hasChosen ? undefined : "earliest");
    }
    if (!slot.current) throw partition.notLeader();
    return slot.current;
  }

  #leaveIdle(nowMs: number): void {
    for (const [key, { slot, keepUntilMs }] of this.#entries) {
      if (keepUntilMs > nowMs) continue;
      this.#entries.delete(key);
      this.partitions.leave(slot).catch((error) =>
        logBug(this.context.host.logger, "Leaving a share partition", error)
      );
    }
    if (this.#entries.size > 0) this.#sweep.ringWithin(SWEEP_MS);
  }
}

function isUsable(shared: SharePartition): boolean {
  return shared.isCurrent && !shared.isInDoubt;
}

function keyOf({ groupId, topicId, index }: Place): string {
  return `${topicId} ${index} ${groupId}`;
}
