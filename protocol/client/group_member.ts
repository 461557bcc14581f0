/** A member of a classic consumer group. It gives up all its partitions at each rebalance. */
import { sleep } from "../../host/async.ts";
import { ErrorCode, isRefusal, isRetriable, KafkaError } from "../errors.ts";
import { heartbeatApi } from "../messages/heartbeat.ts";
import { joinGroupApi } from "../messages/join_group.ts";
import { leaveGroupApi } from "../messages/leave_group.ts";
import { syncGroupApi } from "../messages/sync_group.ts";
import { decodeSubscription, encodeSubscription } from "../consumer_protocol.ts";
import { ASSIGNORS, partitionsIn, shareOut } from "./assignment.ts";
import { type Client, OUTAGE_TIMEOUT_MS } from "./client.ts";
import { commitPositions } from "./offsets.ts";
import { flattened, type Position, type TopicPartition } from "./partitions.ts";
import { accepted } from "./refusals.ts";

const SESSION_TIMEOUT_MS = 30_000;
const HEARTBEAT_MS = 1000;
const HEARTBEAT_TIMEOUT_MS = 10_000;
/** The Java client's, for which a join may have to wait. */
const REBALANCE_TIMEOUT_MS = 300_000;
const JOIN = { timeoutMs: REBALANCE_TIMEOUT_MS + 5000 };
const SUPERSEDED = [ErrorCode.RebalanceInProgress, ErrorCode.IllegalGeneration, ErrorCode.UnknownMemberId];

export class GroupMember implements AsyncDisposable {
  #memberId = "";
  /** Undefined until it has joined, and while it joins again. */
  #generation?: { readonly memberId: string; readonly generationId: number; isOver: boolean };
  /** As the leader: the topics that it has shared out, and how many partitions they had. */
  #shared?: { readonly topics: readonly string[]; readonly count: number };
  /** A join holds up its connection, and a fetch would hold up heartbeats. */
  readonly #own: Client;

  constructor(
    private readonly client: Client,
    private readonly groupId: string,
    private readonly topics: readonly string[],
    private readonly sessionTimeoutMs = SESSION_TIMEOUT_MS,
  ) {
    this.#own = client.fork();
  }

  /** Whether it is time to commit, stop reading and call `join`. */
  get mustJoin(): boolean {
    return this.#generation?.isOver ?? true;
  }

  /** Returns its share. */
  async join(): Promise<TopicPartition[]> {
    const retryTimeoutMs = this.#generation && OUTAGE_TIMEOUT_MS;
    this.#generation = undefined;
    while (true) {
      try {
        return await this.#own.retry(() => this.#joinAndSync(), retryTimeoutMs);
      } catch (error) {
        if (!isRefusal(error, ErrorCode.MemberIdRequired, ...SUPERSEDED)) throw error;
        if (error.code === ErrorCode.UnknownMemberId) this.#memberId = "";
      }
    }
  }

  /** Resolves once the cluster names a coordinator that can be reached. A join does not hold this up. */
  async probe(): Promise<void> {
    await this.client.retry(() => this.client.coordinatorOf(this.groupId), OUTAGE_TIMEOUT_MS);
  }

  /** False if the group has moved on, so that whoever has the partitions now starts from the commit before. */
  async commit(positions: readonly Position[]): Promise<boolean> {
    const generation = this.#generation;
    if (!generation) return false;
    try {
      const commit = () => commitPositions(this.#own, this.groupId, positions, generation);
      await this.#own.retry(commit, OUTAGE_TIMEOUT_MS);
      return true;
    } catch (error) {
      if (!isRefusal(error, ...SUPERSEDED)) throw error;
      generation.isOver = true;
      return false;
    }
  }

  /** Call now and then. No broker tells a classic group of new partitions: its leader has to look. */
  async lookForPartitions(): Promise<void> {
    const [generation, shared] = [this.#generation, this.#shared];
    if (generation && shared && (await this.#partitionsOf(shared.topics)).length !== shared.count) {
      generation.isOver = true;
    }
  }

  /** Leaves, so that the others need not wait for its session to end. If that fails, they do. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { groupId } = this;
    const memberId = this.#memberId;
    this.#own[Symbol.dispose]();
    if (!memberId) return;
    try {
      const coordinator = await this.client.coordinatorOf(groupId);
      await coordinator.call(leaveGroupApi, { groupId, memberId, members: [{ memberId }] });
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
    }
  }

  async #joinAndSync(): Promise<TopicPartition[]> {
    const { groupId, sessionTimeoutMs } = this;
    const coordinator = await this.#own.coordinatorOf(groupId);
    const joined = await coordinator.call(joinGroupApi, {
      groupId,
      sessionTimeoutMs,
      rebalanceTimeoutMs: REBALANCE_TIMEOUT_MS,
      memberId: this.#memberId,
      protocolType: "consumer",
      protocols: Object.keys(ASSIGNORS).map((name) => ({ name, metadata: encodeSubscription(this.topics) })),
    }, JOIN);
    this.#memberId = joined.memberId || this.#memberId;
    const { memberId, generationId, protocolName, leader } = accepted(joined);

    const members = joined.members.map(({ memberId, metadata }) => ({
      memberId,
      topics: decodeSubscription(metadata).topics,
    }));
    const topics = [...new Set(members.flatMap(({ topics }) => topics))];
    const partitions = leader === memberId ? await this.#partitionsOf(topics) : undefined;
    this.#shared = partitions && { topics, count: partitions.length };
    const assignments = partitions ? shareOut(protocolName!, members, partitions) : [];
    const request = { groupId, generationId, memberId, protocolType: "consumer", protocolName, assignments };
    const { assignment } = accepted(await coordinator.call(syncGroupApi, request, JOIN));
    this.#generation = { memberId, generationId, isOver: false };
    this.#beat();
    return partitionsIn(assignment);
  }

  /** Goes on after it hears of a rebalance, since the reader may be slow to get round to that. */
  async #beat(): Promise<void> {
    const { groupId } = this;
    const generation = this.#generation!;
    const { closed, host: { clock } } = this.#own;
    for (let heardMs = clock.monotonicMs();;) {
      await sleep(clock, Math.min(HEARTBEAT_MS, this.sessionTimeoutMs / 3), closed);
      if (closed.aborted || this.#generation !== generation) return;
      try {
        const coordinator = await this.#own.coordinatorOf(groupId);
        accepted(await coordinator.call(heartbeatApi, { groupId, ...generation }, { timeoutMs: HEARTBEAT_TIMEOUT_MS }));
        heardMs = clock.monotonicMs();
      } catch (error) {
        // Whatever is wrong for good, the next join reports.
        if (!isRetriable(error) || clock.monotonicMs() - heardMs > this.sessionTimeoutMs) generation.isOver = true;
      }
    }
  }

  /** Another member may name a topic that does not exist, which has none. */
  #partitionsOf(topics: readonly string[]): Promise<TopicPartition[]> {
    return this.#own.retry(async () => flattened((await this.#own.metadata(topics)).topics), OUTAGE_TIMEOUT_MS);
  }
}
