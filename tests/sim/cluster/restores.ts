/** Disks that come back from an earlier copy, and boxes that are started from a copy of another's. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Caller, isRetriable } from "./caller.ts";

const TOPIC = "receipts";

/** Of all its drives, as a snapshot or a backup would take it. */
export function copyDisks({ name, machine, site, directoryId }) {
  site.world.note(`${name}'s disks are copied`);
  const mounts = Array.from(machine.mounts, ([path, drive]) => [path, drive.clone()]);
  return { directoryId, drive: machine.drive.clone(), mounts };
}

/** The machine must be off. The copy stays as it is, and may be used again. */
export function restoreDisks(box, { drive, mounts }, machine = box.machine) {
  box.site.world.note(`${machine.name}'s disks are replaced with a copy of ${box.name}'s`);
  const wasServedFrom = box.servedFrom === machine.drive;
  machine.drive = drive.clone();
  machine.mounts = new Map(mounts.map(([path, drive]) => [path, drive.clone()]));
  for (const drive of machine.drives) drive.syncMs = box.syncMs;
  if (wasServedFrom) box.servedFrom = machine.drive;
  if (machine === box.machine) box.site.onRestore?.(box);
}

/** Starts another box from the copy, while the original runs. Returns what switches it off. */
export function startClone(box, copy) {
  const { site } = box;
  const clone = site.addOutsider(`${box.name}'s clone`, `10.0.1.${site.world.machines.length}`, {
    ...site.settings,
    ...box.settings,
  });
  restoreDisks(box, copy, clone.machine);
  clone.onFailure = ({ message }) => assert.match(message, /is a copy/);
  clone.start();
  return () => clone.cutPower();
}

/**
 * Restores nodes while others are down, which can give a site two histories that nobody can tell apart until they meet.
 * Offsets are then not to be trusted, so this runs on a topic of its own, after all else has been checked.
 */
export class Forks extends Caller {
  /** By value: the offset at which it was acknowledged. */
  #acknowledged = new Map();
  #sentCount = 0;

  async run() {
    const { site, random, world } = this;
    await site.createTopic(TOPIC);
    await this.#writeFor(500);
    const replicas = site.state(TOPIC).replicas.map((id) => site.box(id));
    const restored = random.pick(replicas);
    const late = random.pick(replicas.filter((box) => box !== restored));
    const stale = random.pick(site.boxes.filter((box) => box !== restored && box !== late));

    if (random.chance(0.6)) await stale.stop();
    const isStopped = random.chance(0.5);
    if (isStopped) await restored.stop();
    const copy = copyDisks(restored);
    if (isStopped) restored.start();
    await this.#writeFor(random.pick([2000, 8000]));
    // A replica hears of a commit a moment later, and syncs that when its turn at the disk comes.
    const isPowerCut = random.chance(0.3);
    const slowestSyncMs = Math.max(...site.boxes.map(({ syncMs }) => syncMs[1]));
    await world.sleep(300 + (isPowerCut ? 50 * slowestSyncMs : 0));
    for (const box of site.running) isPowerCut ? box.cutPower() : box.kill();

    restoreDisks(restored, copy);
    for (const box of site.boxes) if (box !== late) box.start();
    await (random.chance(0.7) ? this.#writeFor(15_000) : world.sleep(random.pick([0, 15_000])));
    late.start();
    if (random.chance(0.5)) await this.#writeFor(3000);
    await site.untilHealthy();
    const holdsTopic = ({ services }) => services.logs.all().some(({ topicName }) => topicName === TOPIC);
    await world.until("a former replica to be handed over", () => late.partition(TOPIC) || !holdsTopic(late));
    await this.#check();
  }

  /** One record at a time, and never the same again, so that each can be stored at most once. */
  async #writeFor(durationMs) {
    const { site, world } = this;
    for (const endMs = world.nowMs + durationMs; world.nowMs < endMs; await world.sleep(this.random.between(0, 400))) {
      const value = `${this.#sentCount++}`;
      try {
        using client = await site.leader(TOPIC)?.connect();
        using _timer = world.scheduler.after(2000, () => client?.close());
        const result = await client?.produce(TOPIC, [value]);
        if (result?.errorCode === ErrorCode.None) this.#acknowledged.set(value, result.baseOffset);
      } catch (error) {
        if (!isRetriable(error)) throw error;
      }
    }
  }

  async #check() {
    const { site } = this;
    // The preferred leader may be about to take over.
    const readAll = (client) =>
      client.readRecords(TOPIC).catch((error) => assert.equal(error.actual, ErrorCode.NotLeaderOrFollower, error));
    const records = await site.world.until("a read", () => site.atLeader(TOPIC, 0, readAll));
    const stored = new Map(records.map(({ value, offset }) => [value, offset]));
    assert.equal(stored.size, records.length, "A restored node has caused a record to be stored twice");
    const lost = [...this.#acknowledged.keys()].filter((value) => !stored.has(value));
    assert.deepEqual(lost, [], "A restored node has cost records that another held");
    if (this.#acknowledged.entries().every(([value, offset]) => stored.get(value) === offset)) return;
    for (const box of site.boxes) {
      await site.world.until(`${box.name} to report that records have moved`, async () => {
        const { problemDetails } = (await box.http("/cluster")).body;
        return problemDetails.some(({ kind, topic }) => kind === "diverged-history" && topic === TOPIC);
      });
    }
  }
}
