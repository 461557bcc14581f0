/** Workers in a share group. No record may be lost, and none may come again once its acknowledgement was confirmed. */
import assert from "node:assert/strict";
import { Verdict } from "../../../broker/access/share/in_flight.ts";
import { HttpCode } from "../../../broker/http/errors.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { shareGroupHeartbeatApi } from "../../../protocol/messages/share_group_heartbeat.ts";
import { ShareSession } from "../../support/share_member.ts";
import { Caller, expectSuccess, Retry } from "./caller.ts";
import { HttpCaller } from "./http_caller.ts";

const GROUP_ID = "workers";
const GROUP_RESOURCE = 32;
const MAX_DELIVERIES = 10;
const LOCK_MS = 3000;
const CATCH_UP_MS = 120_000;

/** Locks are short, so that they lapse within a seed. */
export const SHARE_SETTINGS = {
  "group.share.min.record.lock.duration.ms": LOCK_MS,
  "group.share.record.lock.duration.ms": LOCK_MS,
  "group.share.delivery.count.limit": MAX_DELIVERIES,
  "group.share.partition.max.record.locks": 100,
};

export class ShareGroup extends Caller {
  #deadlineMs;
  #mayHaveGivenUp = false;

  constructor(workload, { name, partitions }) {
    super(workload.site);
    this.workload = workload;
    this.topic = name;
    /** By partition and then offset: when an acceptance or rejection of it was first confirmed. */
    this.confirmedMs = Array.from({ length: partitions }, () => new Map());
    /** By partition: the offsets that a worker has been given and has asked to finish, or whose deliveries are used up. */
    this.handled = Array.from({ length: partitions }, () => new Set());
  }

  async run() {
    const configs = [{ name: "share.auto.offset.reset", value: "earliest" }];
    const resources = [{ resourceType: GROUP_RESOURCE, resourceName: GROUP_ID, configs }];
    // A leader that had not heard of the config would start the group at the end.
    const knowsConfig = ({ services }) => !services || services.metadata.image.groupOverrides.has(GROUP_ID);
    await this.persist(() => this.anyBox(), async (client) => {
      expectSuccess((await client.call(incrementalAlterConfigsApi, { resources })).responses[0]);
    });
    await this.world.until("every node to know the group's config", () => this.site.boxes.every(knowsConfig), 300_000);
    await this.persist(() => this.coordinatorOf(GROUP_ID), async (client) => {
      const request = { groupId: GROUP_ID, memberId: "founder", memberEpoch: 0, subscribedTopicNames: [this.topic] };
      expectSuccess(await client.call(shareGroupHeartbeatApi, request));
    });
    const [memberIds, scriptCount] = this.random.pick([[["a", "b"], 0], [["a"], 2], [[], 3]]);
    await Promise.all([
      ...this.handled.flatMap((_, index) => memberIds.map((id) => new Worker(this, id, index).run())),
      ...Array.from({ length: scriptCount }, () => new Script(this).run()),
    ]);
  }

  /** For `checkLossesReported`. */
  get suspect() {
    return { topic: this.topic, kind: "given-up-records", lostCount: 0, mayBeLost: this.#mayHaveGivenUp };
  }

  /** Workers go on while others write, and must then get through every record in good time. */
  hasWorkLeft(partition) {
    const { workload: { isRunning, checker }, world, topic } = this;
    if (isRunning) return true;
    const offsets = Array(checker.endOf(`${topic}-${partition}`)).keys();
    const missing = offsets.find((offset) => !this.handled[partition].has(offset));
    this.#deadlineMs ??= world.nowMs + CATCH_UP_MS;
    assert(world.nowMs < this.#deadlineMs, `The share group has lost offset ${missing} of ${topic}-${partition}`);
    return missing !== undefined;
  }

  deliver(partition, { offset, value, deliveryCount }, askedMs) {
    const name = `${this.topic}-${partition}`;
    this.workload.checker.saw(name, offset, value);
    if (this.confirmedMs[partition].get(offset) < askedMs) {
      assert.fail(`The share group was given offset ${offset} of ${name} after its acknowledgement was confirmed`);
    }
    assert(deliveryCount <= MAX_DELIVERIES, `Offset ${offset} of ${name} was delivered ${deliveryCount} times`);
    if (deliveryCount < MAX_DELIVERIES) return;
    this.handled[partition].add(offset);
    this.#mayHaveGivenUp = true;
  }
}

/** A worker with curl, which asks any box. It also sends receipts twice, and late. */
class Script extends HttpCaller {
  constructor(private group) {
    super(group.site);
  }

  async run() {
    const { group, random, world } = this;
    while (group.handled.some((_, partition) => group.hasWorkLeft(partition))) {
      const askedMs = world.nowMs;
      const limit = random.pick([3, 50, 500]);
      const query = `topic=${group.topic}&format=text&timeout=1000&limit=${limit}&max_bytes=${
        random.pick([2000, 1e6])
      }`;
      const { records } = await this.post(`/groups/${GROUP_ID}/take?${query}`, {});
      assert(records.length <= limit, `A script was given ${records.length} jobs for a limit of ${limit}`);
      for (const { partition, offset, value, delivery_count: deliveryCount } of records) {
        group.deliver(partition, { offset, value, deliveryCount }, askedMs);
      }
      if (group.workload.isRunning) await world.sleep(random.between(0, random.pick([20, 20, 1000, LOCK_MS + 1000])));
      const byAction = Map.groupBy(
        records.filter(() => random.chance(0.98)),
        () => random.chance(0.85) ? "acknowledge" : random.pick(["release", "reject", "extend"]),
      );
      for (const [action, jobs] of byAction) await this.#settle(action, jobs);
      if (byAction.has("extend")) await this.#settle("acknowledge", byAction.get("extend"));
      if (random.chance(0.2)) { for (const [action, jobs] of byAction) await this.#repeat(action, jobs); }
    }
  }

  async #settle(action, jobs) {
    if (action === "acknowledge" || action === "reject") {
      for (const { partition, offset } of jobs) this.group.handled[partition].add(offset);
    }
    await this.#repeat(action, jobs);
  }

  async #repeat(action, jobs) {
    const receipts = jobs.map(({ receipt }) => receipt);
    const { stale = [] } = await this.post(`/groups/${GROUP_ID}/${action}`, { receipts }, HttpCode.StaleReceipt);
    if (action === "release" || action === "extend") return;
    for (const { partition, offset } of jobs.filter(({ receipt }) => !stale.includes(receipt))) {
      this.group.confirmedMs[partition].getOrInsert(offset, this.world.nowMs);
    }
  }
}

/** Accepts, rejects, releases, renews, dawdles and crashes. */
class Worker extends Caller {
  constructor(private group, private id, private partition) {
    super(group.site);
  }

  run() {
    const { group, partition, random, world } = this;
    return this.persist(() => this.leaderOf(group.topic, partition), async (client, renewTimeout) => {
      const topic = await client.describeTopic(group.topic);
      expectSuccess(topic);
      const session = new ShareSession(
        client,
        GROUP_ID,
        `${this.id}${partition}-${world.nowMs}`,
        topic.topicId,
        partition,
      );
      let verdicts = [];
      while (group.hasWorkLeft(partition)) {
        renewTimeout();
        const askedMs = world.nowMs;
        const limits = {
          maxWaitMs: 1000,
          maxRecords: random.pick([3, 50, 500]),
          shareAcquireMode: random.integer(0, 1),
        };
        const reply = await session.fetch({ ...limits, acknowledge: this.#send(verdicts) });
        this.#settle(verdicts, reply.acknowledgeErrorCode);
        expectSuccess(
          reply.errorCode === ErrorCode.UnknownTopicId ? { errorCode: ErrorCode.LeaderNotAvailable } : reply,
        );
        for (const record of reply.delivered) group.deliver(partition, record, askedMs);
        if (random.chance(0.03)) throw new Retry();
        renewTimeout();
        if (group.workload.isRunning) await world.sleep(random.between(0, random.pick([20, 1000])));
        verdicts = reply.delivered.filter(() => random.chance(0.98))
          .map((
            { offset },
          ) => [offset, random.chance(0.85) ? Verdict.Accept : random.integer(Verdict.Release, Verdict.Renew)]);
        const isRenewAck = verdicts.some(([, verdict]) => verdict === Verdict.Renew);
        if (!isRenewAck && random.chance(0.5)) continue;
        this.#settle(verdicts, (await session.acknowledge(this.#send(verdicts), { isRenewAck })).errorCode);
        verdicts = verdicts.filter(([, verdict]) => verdict === Verdict.Renew).map((
          [offset],
        ) => [offset, Verdict.Accept]);
      }
    });
  }

  /** From here on a record may be finished with, whatever the reply. */
  #send(verdicts) {
    for (const [offset] of verdicts.filter(isFinal)) this.group.handled[this.partition].add(offset);
    return verdicts.map(([offset, verdict]) => [offset, offset, verdict]);
  }

  #settle(verdicts, errorCode) {
    // A leader that has had to load the state again knows of no such delivery.
    if ([ErrorCode.InvalidRecordState, ErrorCode.InvalidRequest].includes(errorCode)) return;
    if (errorCode === ErrorCode.UnknownTopicId) throw new Retry();
    expectSuccess({ errorCode });
    const confirmedMs = this.group.confirmedMs[this.partition];
    for (const [offset] of verdicts.filter(isFinal)) confirmedMs.getOrInsert(offset, this.world.nowMs);
  }
}

const isFinal = ([, verdict]) => verdict === Verdict.Accept || verdict === Verdict.Reject;
