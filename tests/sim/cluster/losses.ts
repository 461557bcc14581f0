/** A topic that does lose records, and the check that every node reports what was lost, and nothing else. */
import assert from "node:assert/strict";
import { Caller, isRetriable } from "./caller.ts";

export const FRAGILE_TOPIC = "scratch";
/** How long a loss may take to reach every node of a healthy cluster. */
const REPORT_MS = 10_000;

/** It has one replica, which rots or vanishes, or two with unclean elections. Some seeds leave it unharmed. */
export class FragileTopic extends Caller {
  name = FRAGILE_TOPIC;
  /** By value: the offset at which it was acknowledged. */
  #acknowledged = new Map();
  #wasHarmed = false;

  constructor(site, faults) {
    super(site);
    this.faults = faults;
    const isUnclean = this.random.chance(0.3);
    // Rot also comes alone, since the report of any other loss has no count, and would cover for it.
    this.harms = isUnclean
      ? ["staleLeader"]
      : ["rottenOnlyCopy", "rottenTail", "lostOnlyCopy"].slice(0, this.random.integer(1, 3));
    this.options = {
      replicationFactor: isUnclean ? 2 : 1,
      configs: { "segment.bytes": 1024, "unclean.leader.election.enable": isUnclean },
    };
  }

  run(workload) {
    return Promise.all([this.#write(workload), this.#harmWhile(workload)]);
  }

  /** Whether records are lost, and whether the site has reason to think so. */
  async assess(workload) {
    const { records } = await workload.readAll(this.name, 0);
    const stored = new Map(records.map(({ offset, value }) => [offset, value]));
    const missing = [...this.#acknowledged].filter(([value, offset]) => stored.get(offset) !== value);
    const hadUncleanElection = this.options.replicationFactor > 1 && this.site.state(this.name).gapEndOffset > 0;
    const { wipedDisk, restoredDisk, rottenJournal } = this.faults.counts;
    const mayBeLost = this.#wasHarmed || hadUncleanElection || wipedDisk > 0 || restoredDisk > 0 || rottenJournal > 0;
    assert(mayBeLost || missing.length === 0, `${this.name} has lost ${missing.length} records for no reason`);
    return { topic: this.name, lostCount: missing.length, mayBeLost };
  }

  /** It repeats nothing, and so needs no producer id, which the partition might lose too. */
  async #write(workload) {
    for (let number = 0; await workload.mayWrite(); number++) {
      const value = `${number}`.padEnd(200, "x");
      try {
        using client = await this.connect(await this.leaderOf(this.name, 0));
        using _timer = this.world.scheduler.after(3000, () => client.close());
        const { errorCode, baseOffset } = await client.produce(this.name, [value]);
        if (!errorCode) this.#acknowledged.set(value, baseOffset);
      } catch (error) {
        if (!isRetriable(error)) throw error;
      }
      await this.world.sleep(this.random.between(0, 600));
    }
  }

  async #harmWhile(workload) {
    const { random, faults: { counts } } = this;
    while (await this.world.sleep(random.between(0, 12_000)), workload.isRunning) {
      const kind = random.pick(this.harms);
      const leader = this.site.leader(this.name);
      const harm = leader?.partition(this.name) && this.#harms[kind](leader, leader.partition(this.name).log);
      if (!harm) continue;
      counts[kind] = (counts[kind] ?? 0) + 1;
      await harm;
    }
  }

  #harms = {
    rottenOnlyCopy: (box, log) => {
      const file = this.faults.flipBit(box, log);
      if (file) this.#wasHarmed = true;
      return file;
    },
    rottenTail: (box, log) => {
      const { path, size, end } = log.segments.at(-1);
      const file = box.machine.driveOf(path).require(path);
      const isSynced = file.unsynced.length === 0 && file.durable.size === size;
      if (size === 0 || end.offset <= log.recoveryPoint || !isSynced) return undefined;
      return this.faults.takeDown(box, () => {
        box.cutPower();
        const position = this.random.integer(0, size - 1);
        this.world.note(`a bit flips at byte ${position} of ${path}, which no checkpoint covers, on ${box.name}`);
        file.rot(position, this.random.integer(0, 7));
        this.#wasHarmed = true;
      });
    },
    lostOnlyCopy: (box, { directory }) =>
      this.faults.takeDown(box, () => {
        box.cutPower();
        this.world.note(`${directory} vanishes from ${box.name}`);
        box.machine.driveOf(directory).delete(directory);
        this.#wasHarmed = true;
      }),
    // The leader writes on alone, and is down when its follower returns.
    staleLeader: (leader) => {
      const [follower] = this.site.followers(this.name);
      let leaderOutage;
      return follower && this.faults.takeDown(follower, async () => {
        follower.kill();
        await this.world.sleep(3000);
        leaderOutage = this.faults.takeDown(leader, () => (leader.kill(), this.world.sleep(5000)));
      })?.then(() => leaderOutage);
    },
  };
}

/** Each of `suspects` names a topic, how many of its records are lost, and whether a loss may be reported even if none is, perhaps only of one `kind`. */
export async function checkLossesReported(site, suspects) {
  const lossesOn = async (box) => (await box.http("/cluster")).body.problemDetails.filter(({ loss }) => loss);
  for (const box of site.running) {
    for (const { topic, lostCount } of suspects.filter(({ lostCount }) => lostCount > 0)) {
      const isReported = async () => {
        const counts = (await lossesOn(box)).filter((it) => it.topic === topic).map(({ loss }) => loss.records);
        return counts.includes(null) || counts.reduce((sum, count) => sum + count, 0) >= lostCount;
      };
      await site.world.until(`${box.name} to report ${lostCount} lost records of ${topic}`, isReported, REPORT_MS);
    }
    for (const { topic, kind, summary } of await lossesOn(box)) {
      const isTrue = suspects.some((it) =>
        it.topic === topic && (it.kind ?? kind) === kind && (it.lostCount > 0 || it.mayBeLost)
      );
      assert(isTrue, `${box.name} reports a loss where there is none: ${summary}`);
    }
  }
}
