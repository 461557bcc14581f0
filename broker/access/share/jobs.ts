/**
 * A share group as a job queue, from any node and with no session. A take first locks offsets at their leaders
 * (job_desk.ts), then reads them as any other page is read, and puts back those that it does not hand over.
 */
import type { Host } from "../../../host/mod.ts";
import { ErrorCode, errorFields, ignoreRefusal, isRefusal, KafkaError } from "../../../protocol/errors.ts";
import type { OffsetRange } from "../../../storage/batch_walk.ts";
import { callNode } from "../../cluster/call_node.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import { requireShareGroups } from "../../metadata/image.ts";
import { NO_LEADER } from "../../metadata/records.ts";
import { findTopic, partitionsOf } from "../find_topic.ts";
import type { GroupAccess } from "../groups.ts";
import { type Limits, type Page, type PageReader, poll, type Start } from "../page_reader.ts";
import { isRetriableAtLeader } from "../router.ts";
import { openShareGroup } from "../share_state.ts";
import type { Receipt } from "./claims.ts";
import type { Verdict } from "./in_flight.ts";
import {
  awaitJobsMethod,
  type Claim,
  claimJobsMethod,
  putBackJobsMethod,
  settleJobsMethod,
  type Wanted,
} from "./job_desk.ts";

type JobAccess = GroupAccess & { readonly host: Host; readonly pageReader: PageReader };

export type JobReceipt = TopicIdPartition & Receipt;

/** Records of one partition that have been delivered equally often. */
export interface JobPage extends Page {
  readonly claim: Claim;
  readonly deliveryCount: number;
}

export interface TakeOptions extends Limits {
  readonly groupId: string;
  readonly topic: string;
  hasGone(): boolean;
  /** Throws unless the worker may still read, since a wait can outlast its permissions. */
  checkAccess(): void;
}

/** Waits for a first job. Returns none only if there are none: while a partition cannot be asked, it throws instead. */
export function takeJobs(node: JobAccess, options: TakeOptions, waitMs: number): Promise<JobPage[]> {
  const take = new Take(node, options);
  return node.router.retry(async () => {
    const pages = await poll(node, waitMs, options.hasGone, (roundMs) => take.round(roundMs)) as JobPage[];
    waitMs = 0;
    if (pages.length === 0 && take.refusal && !options.hasGone()) throw take.refusal;
    return pages.filter(({ records }) => records.length > 0);
  }, (error) => error === take.refusal && isRetriableAtLeader(error));
}

/** Returns the receipts that are stale, once the verdict on all others is durable. Safe to repeat. */
export async function settleJobs<Given extends JobReceipt>(
  node: GroupAccess,
  groupId: string,
  given: readonly Given[],
  verdict: Verdict,
): Promise<Given[]> {
  requireShareGroups(node.metadata.image);
  const byPartition = Map.groupBy(given, ({ topicId, index }) => `${topicId} ${index}`);
  const stale = await Promise.all(Array.from(byPartition.values(), async (ofPartition) => {
    const [{ topicId, index }] = ofPartition;
    const receipts = ofPartition.map(({ epoch, number, offset }) => ({ epoch, number, offset }));
    const request = { groupId, topicId, index, verdict, receipts };
    const outcomes = await node.router.retry(() => node.router.atLeader(settleJobsMethod, request));
    return ofPartition.filter((_, at) => !outcomes[at]);
  }));
  return stale.flat();
}

class Take {
  /** Why the last round may have missed jobs. */
  refusal?: KafkaError;
  #mark = "";

  constructor(private readonly node: JobAccess, private readonly options: TakeOptions) {}

  async round(waitMs: number): Promise<JobPage[]> {
    const { hasGone, checkAccess } = this.options;
    const isDue = waitMs === 0 || await this.#wait(waitMs);
    if (hasGone()) return [];
    checkAccess();
    const lastMark = this.#mark;
    this.#mark = await this.#open();
    if (!isDue && this.#mark === lastMark) return [];
    this.refusal = undefined;
    const claims = await this.#claim();
    if (claims.length === 0) return [];
    let pages: JobPage[] = [];
    try {
      const read = await this.#read(claims);
      if (!hasGone()) pages = read;
    } finally {
      await Promise.all(claims.map((claim) => this.#putBack(claim, pages.filter((page) => page.claim === claim))));
    }
    if (pages.length === 0) this.refusal = new KafkaError(ErrorCode.LeaderNotAvailable, "The jobs cannot be read now");
    return pages;
  }

  #open(): Promise<string> {
    const { node, options: { groupId, topic } } = this;
    return openShareGroup(node, groupId, findTopic(node, topic).id).catch((error) => {
      if (!isRefusal(error, ErrorCode.GroupIdNotFound)) throw error;
      throw new KafkaError(ErrorCode.InconsistentGroupProtocol, errorFields(error).errorMessage);
    });
  }

  /** By leader. They begin with a random partition, so that neither a busy one nor a near leader starves the others. */
  #wanted(): [number, Wanted][] {
    const { node, options: { groupId } } = this;
    const topic = findTopic(node, this.options.topic);
    const indexes = partitionsOf(topic).map(({ index }) => index);
    indexes.push(...indexes.splice(0, Math.floor(node.host.random.fraction() * indexes.length)));
    return Array.from(
      Map.groupBy(indexes, (index) => topic.partitions[index].leader),
      ([leader, indexes]) => [leader, { groupId, mark: this.#mark, topicId: topic.id, indexes }],
    );
  }

  /** Ends as soon as any leader has jobs. A refusal ends it too, and is then met by the claim. */
  #wait(maxWaitMs: number): Promise<boolean> {
    const first = Promise.withResolvers<boolean>();
    const answers = this.#wanted().filter(([leader]) => leader !== NO_LEADER).map(async ([leader, wanted]) => {
      const answer = await callNode(this.node, leader, awaitJobsMethod, { ...wanted, maxWaitMs }).catch(ignoreRefusal);
      if (answer?.isDue ?? true) first.resolve(true);
    });
    return Promise.race([first.promise, Promise.all(answers).then(() => false)]);
  }

  /** One leader after another, or together they would lock more than the limit. */
  async #claim(): Promise<Claim[]> {
    const claims: Claim[] = [];
    let { maxRecords } = this.options;
    for (const [leader, wanted] of this.#wanted()) {
      if (maxRecords === 0) break;
      try {
        if (leader === NO_LEADER) throw this.node.router.leaderless({ ...wanted, index: wanted.indexes[0] });
        const { claims: more, refusal } = await callNode(this.node, leader, claimJobsMethod, { ...wanted, maxRecords });
        claims.push(...more);
        for (const { offset, endOffset } of more.flatMap(({ deliveries }) => deliveries)) {
          maxRecords -= endOffset - offset;
        }
        if (refusal) this.refusal = new KafkaError(refusal.errorCode, refusal.errorMessage);
      } catch (error) {
        if (!(error instanceof KafkaError)) throw error;
        this.refusal = error;
      }
    }
    return claims;
  }

  async #read(claims: readonly Claim[]): Promise<JobPage[]> {
    const starts = claims.flatMap((claim): Start[] =>
      claim.deliveries.map((delivery) => ({ topicId: claim.topicId, index: claim.index, claim, ...delivery }))
    );
    try {
      return await this.node.pageReader.read(starts, this.options) as JobPage[];
    } catch (error) {
      // Retention has overtaken the claim. The next one follows it.
      if (!isRefusal(error, ErrorCode.OffsetOutOfRange)) throw error;
      return [];
    }
  }

  /** If this fails, the locks lapse. */
  async #putBack({ topicId, index, id, deliveries }: Claim, pages: readonly JobPage[]): Promise<void> {
    const unused: OffsetRange[] = [];
    const empty: OffsetRange[] = [];
    for (let { offset, endOffset } of deliveries) {
      const page = pages.find((page) => page.endOffset === endOffset);
      for (const record of page?.records ?? []) {
        if (record.offset > offset) empty.push({ offset, endOffset: record.offset });
        offset = record.offset + 1;
      }
      // This goes past the claim up to the next record, so that a long gap takes only one round.
      if (page && page.offset > offset) empty.push({ offset, endOffset: offset = page.offset });
      if (offset < endOffset) unused.push({ offset, endOffset });
    }
    if (unused.length + empty.length === 0) return;
    const request = { groupId: this.options.groupId, topicId, index, id, unused, empty };
    await this.node.router.atLeader(putBackJobsMethod, request).catch(ignoreRefusal);
  }
}
