/** One slow replica or one cut link in an otherwise healthy cluster, which must soon go on without it. */
import assert from "node:assert/strict";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { expectSuccess } from "./caller.ts";
import { bodyOf, HttpCaller } from "./http_caller.ts";

const MAX_STALL_MS = 5000;
/** Long enough for a slow sync to end and the next to begin. */
const FAULT_MS = 12_000;
const ATTEMPT_TIMEOUT_MS = 500;
/** What a client needs to give up on one attempt, find the leader again and be answered. */
const RETRY_MS = 1500;
const GROUP = "probes";

export const PROBE_TOPIC = { name: "probes", partitions: 3 };

/** Each begins a fault, and returns what ends it. */
export function slowReplica({ machine, syncMs }) {
  for (const drive of machine.drives) drive.syncMs = [9000, 11_000];
  return () => machine.drives.forEach((drive) => drive.syncMs = syncMs);
}

export function cutLink({ machine }, other) {
  return machine.world.lan.isolate(machine, [other.machine]);
}

export class Stalls extends HttpCaller {
  /** Returns the kind of fault. With idle writers only reads are tried, since a write would hide what stalls them. */
  async check(workload) {
    const { random, site } = this;
    await this.#commit();
    await site.untilHealthy();
    const box = random.pick(site.boxes);
    const other = random.pick(site.boxes.filter((it) => it !== box));
    const bystander = site.boxes.find((it) => it !== box && it !== other);
    const [fault, isIdle] = random.pick([[slowReplica, false], [cutLink, false], [cutLink, true]]);
    const indexes = [...Array(PROBE_TOPIC.partitions).keys()];
    const probes = {
      "OffsetFetch": () => this.#fetchOffset(),
      ...Object.fromEntries(indexes.map((index) => [`Fetch ${index}`, () => this.#fetch(index)])),
      ...isIdle ? { "an HTTP group read": () => this.#readOverHttp(bystander) } : {
        "OffsetCommit": () => this.#commit(),
        ...Object.fromEntries(indexes.map((index) => [`Produce ${index}`, () => this.#produce(index)])),
      },
    };

    using _idle = isIdle ? workload.idle() : undefined;
    if (isIdle) await this.world.sleep(random.between(1000, 3000));
    const what = fault === cutLink ? `the link from ${box.name} to ${other.name} is cut` : `${box.name} syncs slowly`;
    this.world.note(what);
    const end = fault(box, other);
    await Promise.all(Object.entries(probes).map(([name, probe]) => this.#repeat(probe, `${name} while ${what}`)));
    this.world.note(`no longer: ${what}`);
    end();
    return `${fault.name}${isIdle ? "WhileIdle" : "Alone"}`;
  }

  /** A probe may be held up for the first `MAX_STALL_MS` of the fault, and never after that. */
  async #repeat(probe, what) {
    const { world } = this;
    const startMs = world.nowMs;
    while (world.nowMs < startMs + FAULT_MS) {
      const limitMs = Math.max(0, startMs + MAX_STALL_MS - world.nowMs) + RETRY_MS;
      const timer = world.scheduler.after(limitMs, () => assert.fail(`There is no answer to ${what}`));
      await probe();
      timer[Symbol.dispose]();
      await world.sleep(this.random.between(0, 1500));
    }
  }

  #produce(partition) {
    return this.#atLeader(partition, (it) => it.produce(PROBE_TOPIC.name, ["probe"], { partition }));
  }

  #fetch(partition) {
    return this.#atLeader(partition, (it) => it.fetch(PROBE_TOPIC.name, 0, { partition }));
  }

  #commit() {
    const partitions = [{ partitionIndex: 0, committedOffset: 0, committedMetadata: `${this.world.nowMs}` }];
    const request = { groupId: GROUP, topics: [{ name: PROBE_TOPIC.name, partitions }] };
    return this.#atCoordinator(async (client) =>
      (await client.call(offsetCommitApi, request, 8)).topics[0].partitions[0]
    );
  }

  #fetchOffset() {
    return this.#atCoordinator((client) => client.call(offsetFetchApi, { groupId: GROUP, topics: null }, 7));
  }

  #readOverHttp(box) {
    return this.retry(async () =>
      bodyOf(await this.request(`/topics/${PROBE_TOPIC.name}/records?group=${GROUP}`, { box }))
    );
  }

  #atLeader(partition, call) {
    return this.#probe(() => this.leaderOf(PROBE_TOPIC.name, partition), call);
  }

  #atCoordinator(call) {
    return this.#probe(() => this.coordinatorOf(GROUP), call);
  }

  #probe(locate, call) {
    return this.persist(locate, async (client) => {
      using _timer = this.world.scheduler.after(ATTEMPT_TIMEOUT_MS, () => client.close());
      expectSuccess(await call(client));
    });
  }
}
