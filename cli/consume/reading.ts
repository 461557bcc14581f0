/** Carries out a plan, alone or in a group. A position counts as reached only once the sink has finished with it. */
import type { Client } from "../../protocol/client/client.ts";
import { Consumer, type Page } from "../../protocol/client/consumer.ts";
import { GroupMember } from "../../protocol/client/group_member.ts";
import { EARLIEST } from "../../protocol/client/offsets.ts";
import { byName, nameOf, type Position, type TopicPartition } from "../../protocol/client/partitions.ts";
import { ignoreRefusal, isRetriable } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { unlessAborted } from "../interrupt.ts";
import { note } from "../print.ts";
import { partitionsNamed } from "../selection.ts";
import { IdleLimit } from "./idle_limit.ts";
import type { Plan } from "./plan.ts";
import { endsOf, startsOf } from "./starts.ts";

const COMMIT_INTERVAL_MS = 1000;
const NEW_PARTITIONS_INTERVAL_MS = 5000;
/** For a page that is being written when Ctrl-C comes, unless its reader has stopped reading. */
const LAST_PAGE_MS = 1000;

export interface Sink {
  /** Must go through all the records, and keep none. */
  take(page: Page): Promise<void> | void;
  /** Throws if what it has taken may not have arrived. */
  check?(): void;
  /** Makes what it has taken outlast a power cut, as the commit that follows will. */
  sync?(): void;
}

export async function read(client: Client, plan: Plan, sink: Sink, interrupted: AbortSignal): Promise<void> {
  const { topics, partition, group } = plan;
  const partitions = await partitionsNamed(client, topics, partition);
  const member = group && new GroupMember(client, group.id, topics, group.sessionTimeoutMs);
  const idle = new IdleLimit(client.host.clock, plan.maxIdleMs);
  try {
    await new Reading(client, plan, sink, interrupted, idle, member).run(partitions);
  } finally {
    const leaving = member?.[Symbol.asyncDispose]();
    // If nobody hears that it leaves, its session ends by itself.
    if (leaving && !idle.hasGivenUp) await idle.bound(leaving).catch(ignoreRefusal);
  }
}

class Reading {
  #count = 0;
  readonly #consumer: Consumer;
  /** The offset at which each partition that is being read is finished, by name. */
  readonly #ends = new Map<string, number>();
  readonly #uncommitted = new Map<string, Position>();
  readonly #abandoning = new AbortController();

  constructor(
    private readonly client: Client,
    private readonly plan: Plan,
    private readonly sink: Sink,
    private readonly interrupted: AbortSignal,
    private readonly idle: IdleLimit,
    private readonly member: GroupMember | undefined,
  ) {
    this.#consumer = new Consumer(client, {
      isolation: plan.isolation,
      restartAt: plan.time,
      onOffsetReset: (from, offset) => note(`${nameOf(from)} has no offset ${from.offset} now; going on at ${offset}`),
    });
    interrupted.addEventListener("abort", () => setTimeout(() => this.#abandoning.abort(), LAST_PAGE_MS));
  }

  async run(partitions: readonly TopicPartition[]): Promise<void> {
    const { member, interrupted, idle } = this;
    const [isCommitDue, isLookDue] = [every(COMMIT_INTERVAL_MS), every(NEW_PARTITIONS_INTERVAL_MS)];
    if (!member) await unlessAborted(interrupted, this.#begin(partitions, this.plan));
    do {
      if (member?.mustJoin) {
        await this.#commit();
        await unlessAborted(interrupted, idle.boundByProbe(this.#rejoin(member, partitions), () => member.probe()));
      }
      if (this.#isOver()) break;
      for (const page of await unlessAborted(interrupted, idle.bound(this.#consumer.poll())) ?? []) {
        if (!interrupted.aborted && this.#count < this.plan.maxRecords) await this.#handOver(page);
      }
      if (!interrupted.aborted) this.#consumer.freePages(); // Otherwise the sink may still be at work on one.
      this.sink.check?.();
      if (isCommitDue()) await this.#commit();
      if (isLookDue()) await unlessAborted(interrupted, idle.bound(this.#lookForPartitions()));
    } while (!this.#isOver() && !idle.isReached);
    await this.#commit();
  }

  #isOver(): boolean {
    const { maxRecords, stopsAtEnd } = this.plan;
    return this.interrupted.aborted || this.#count >= maxRecords || (stopsAtEnd && this.#ends.size === 0);
  }

  /** `original` are the partitions that there were when reading began. */
  async #rejoin(member: GroupMember, original: readonly TopicPartition[]): Promise<void> {
    this.#consumer.dropAll();
    this.#ends.clear();
    const known = byName(original);
    const share = Object.groupBy(await member.join(), (own) => known.has(nameOf(own)) ? "old" : "added");
    await this.#begin(share.old ?? [], this.plan);
    await this.#beginAdded(share.added ?? []);
  }

  /** All that a new partition holds was written after reading began. */
  async #beginAdded(partitions: readonly TopicPartition[]): Promise<void> {
    if (partitions.length > 0) await this.#begin(partitions, { ...this.plan, time: EARLIEST, offset: undefined });
  }

  async #begin(partitions: readonly TopicPartition[], plan: Plan): Promise<void> {
    const starts = await startsOf(this.client, plan, partitions);
    const ends = plan.stopsAtEnd ? await endsOf(this.client, plan, starts) : undefined;
    starts.forEach((start, at) => {
      this.#ends.set(nameOf(start), ends?.[at].offset ?? Infinity);
      this.#consumer.seek(start);
      this.#reach(start); // A group that starts at the end must not start at a later one next time.
    });
    this.idle.restart();
  }

  async #handOver(page: Page): Promise<void> {
    const { topic, partition } = page;
    const end = this.#ends.get(nameOf(page))!;
    const room = this.plan.maxRecords - this.#count;
    let [offset, count] = [Math.min(page.offset, end), 0];
    function* wanted(): Generator<StoredRecord> {
      for (const record of page.records) {
        if (record.offset >= end) return;
        yield record;
        if (++count === room) return void (offset = record.offset + 1);
      }
    }
    await unlessAborted(this.#abandoning.signal, Promise.resolve(this.sink.take({ ...page, records: wanted() })));
    if (this.#abandoning.signal.aborted) return;
    this.#count += count;
    if (count > 0) this.idle.restart();
    this.#reach({ topic, partition, offset });
  }

  #reach(position: Position): void {
    const name = nameOf(position);
    this.#uncommitted.set(name, position);
    if (position.offset !== this.#ends.get(name)) return;
    this.#ends.delete(name);
    this.#consumer.drop(position);
  }

  async #commit(): Promise<void> {
    const positions = [...this.#uncommitted.values()];
    this.#uncommitted.clear();
    if (!this.plan.group?.commits || positions.length === 0) return;
    this.sink.check?.();
    this.sink.sync?.();
    if (await this.idle.bound(this.member!.commit(positions))) return;
    note("The group changed before it took a commit, so the latest records will be read again");
  }

  async #lookForPartitions(): Promise<void> {
    const { member, plan } = this;
    if (plan.stopsAtEnd || plan.partition !== undefined) return;
    try {
      if (member) return await member.lookForPartitions();
      const partitions = await partitionsNamed(this.client, plan.topics);
      await this.#beginAdded(partitions.filter((found) => !this.#ends.has(nameOf(found))));
    } catch (error) {
      if (!isRetriable(error)) throw error; // The consumer decides how long an outage may last.
    }
  }
}

/** A test that comes true once in each interval. */
function every(intervalMs: number): () => boolean {
  let dueMs = performance.now() + intervalMs;
  return () => {
    if (performance.now() < dueMs) return false;
    dueMs = performance.now() + intervalMs;
    return true;
  };
}
