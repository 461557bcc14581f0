/** What goes wrong at a site. Each fault but a death ends by itself, and several may overlap. */
import assert from "node:assert/strict";
import { KafkaError } from "../../../protocol/errors.ts";
import { Drive } from "../drive.ts";
import { roundsToReplay } from "../journal.ts";
import { copyDisks, restoreDisks, startClone } from "./restores.ts";
import { cutLink, slowReplica } from "./stalls.ts";

export const SECOND_LOG_DIR = "/second";

const YEAR_MS = 365 * 86_400_000;

export class Faults {
  counts = {};
  #active = new Set();
  /** Boxes that a fault has taken down, and will bring back. */
  #held = new Set();
  /** The faults of `#meanwhile` that are under way, by their descriptions. */
  #current = new Set();
  /** By box: the last copy of its disks. */
  #copies = new Map();
  #lastHost = 100;
  /** The file in which a bit was last flipped. */
  #rotten;
  #onAck;
  #isInjecting = false;
  #isSuspended = false;
  /** The box that stays down until whoever runs the site starts it. */
  dead;

  /** `unfit` names the kinds that this site's setup rules out. */
  constructor(site, unfit) {
    this.site = site;
    this.world = site.world;
    this.random = site.world.random;
    // Each seed has its own mix, since a fault that is always there can hide another.
    const kinds = Object.keys(this.#kinds).filter((kind) => !unfit.includes(kind));
    this.enabled = [this.random.pick(kinds), ...kinds.filter(() => this.random.chance(0.6))];
  }

  /** Mending replaces the file. */
  get hasRot() {
    return this.#rotten !== undefined && this.#rotten.drive.find(this.#rotten.path) === this.#rotten.file;
  }

  /** A copy may be lost only while every other is good. */
  get #isAllWell() {
    return this.#held.size === 0 && !this.hasRot && !this.site.ailment;
  }

  noteAck() {
    this.#onAck?.();
  }

  /** The journal may still hold what was cut, but only for a moment. */
  noteTruncation(machine) {
    const box = this.site.boxes.find((box) => box.machine === machine);
    if (!box || !this.#isInjecting || !this.enabled.includes("deposedLeader")) return;
    this.world.scheduler.after(this.random.between(0, 20), () => this.#isInjecting && this.#inject("crash", box));
  }

  async injectFor(durationMs) {
    this.#isInjecting = true;
    const meanGapMs = this.random.pick([700, 2000, 5000]);
    for (const endMs = this.world.nowMs + durationMs; this.world.nowMs < endMs;) {
      await this.world.sleep(this.random.between(0, 2 * meanGapMs));
      // Their moments are rare, so they are offered every one.
      if (this.enabled.includes("flippedBit")) this.#inject("flippedBit");
      if (this.enabled.includes("rottenJournal") && this.random.chance(0.3)) this.#inject("rottenJournal");
      if (this.enabled.includes("restoredDisk")) this.#backUpOrRestore();
      this.#inject(this.random.pick(this.enabled));
    }
    this.#isInjecting = false;
    await Promise.all(this.#active);
  }

  #backUpOrRestore() {
    const box = this.random.pick(this.site.boxes);
    if (this.#copies.size > 0 && this.random.chance(0.7)) this.#inject("restoredDisk");
    else if (this.#isAllWell) this.#copies.set(box, copyDisks(box));
  }

  #inject(kind, box = this.random.chance(0.3) && this.site.controller || this.random.pick(this.site.boxes)) {
    const fault = !this.#isSuspended && this.#kinds[kind](box);
    if (!fault) return;
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    this.#active.add(fault);
    fault.then(() => this.#active.delete(fault));
  }

  #kinds = {
    crash: (box) => this.takeDown(box, () => box.kill()),
    powerCut: (box) => this.takeDown(box, () => box.cutPower()),
    powerCutInRecovery: (box) =>
      this.takeDown(box, async () => {
        box.cutPower();
        box.start();
        await this.world.sleep(this.random.between(0, 10 * box.syncMs[1]));
        box.cutPower();
      }),
    sitePowerCut: () => Promise.all(this.site.boxes.map((box) => this.takeDown(box, () => box.cutPower()))),
    // One that came too early would still be unsynced.
    powerCutAtAck: async () => {
      await Promise.race([new Promise((resolve) => this.#onAck = resolve), this.world.sleep(1000)]);
      await this.world.sleep(0);
      await this.#kinds.sitePowerCut();
    },
    restart: (box) => box.services && this.takeDown(box, () => box.stop()),
    newAddress: (box) =>
      this.takeDown(box, () => {
        box.cutPower();
        box.machine.ip = `10.0.0.${++this.#lastHost}`;
      }),
    wipedDisk: (box) =>
      this.#active.size === 0 && this.#isAllWell && this.takeDown(box, () => {
        const { machine } = box;
        box.cutPower();
        machine.drive = new Drive();
        for (const path of machine.mounts.keys()) machine.mount(path);
        for (const drive of machine.drives) drive.syncMs = box.syncMs;
      }),
    restoredDisk: () => {
      const box = this.random.pick([...this.#copies.keys()]);
      const copy = this.#copies.get(box);
      if (!copy || this.#active.size > 0 || !this.#isAllWell || copy.directoryId !== box.directoryId) return undefined;
      // A node applies metadata before it has stored it. With one that is behind, the site could fork, as in `Forks`.
      const { progress, log } = this.site.controller.raft;
      if (progress.values().some(({ matchOffset }) => matchOffset < log.endOffset)) return undefined;
      const partitions = [...this.site.image.topics.values()].flatMap(({ partitions }) => partitions);
      const isOneOfTwo = partitions.some(({ replicas }) => replicas.length === 2 && replicas.includes(box.nodeId));
      const restoring = this.takeDown(box, () => {
        box.cutPower();
        restoreDisks(box, copy);
      });
      if (!restoring || !isOneOfTwo) return restoring;
      // One of two replicas may lead alone. So it could fork too, if the other failed before they had compared logs.
      this.#isSuspended = true;
      return restoring.then(() => this.site.untilHealthy()).then(() => this.#isSuspended = false);
    },
    clonedDisk: (box) => {
      if (this.#active.size > 0 || !this.#isAllWell) return undefined;
      this.#held.add(box);
      return this.#meanwhile(`${box.name} has a clone`, () => startClone(box, copyDisks(box)))
        .then(() => this.#held.delete(box));
    },
    death: (box) => {
      if (!box.broker || !this.#isAllWell || this.site.image.topics.size === 0) return undefined;
      this.#held.add(this.dead = box);
      box.cutPower();
      return Promise.resolve();
    },
    flippedBit: (box) => this.#isAllWell && this.#rotOneReplica(box),
    rottenJournal: (box) =>
      this.#active.size === 0 && this.#isAllWell && this.takeDown(box, () => {
        box.cutPower();
        this.#rotJournal(box);
      }),
    fullDisk: ({ name, machine }) => {
      const drive = this.random.pick(machine.drives);
      return this.#meanwhile(`a disk of ${name} is full`, () => {
        drive.copiesOnWrite = this.random.chance(0.3);
        const fill = () => drive.fill(this.random.pick([0, 100, 5000]));
        fill();
        // The other program may go on to take the reserve as well.
        const again = this.world.scheduler.after(this.random.between(0, 8000), fill);
        return () => {
          again[Symbol.dispose]();
          drive.free();
          drive.capacityBytes = Infinity;
        };
      });
    },
    failedDirectory: ({ name, machine }) =>
      this.#meanwhile(
        `${name}'s second disk is broken`,
        () => change(machine.mounts.get(SECOND_LOG_DIR), "isBroken", true),
      ),
    failedSync: ({ name, machine }) =>
      this.#meanwhile(
        `${name}'s next sync fails`,
        () => change(this.random.pick(machine.drives), "failNextSync", true),
      ),
    slowDisk: ({ name, machine }) =>
      this.#meanwhile(
        `a disk of ${name} is slow`,
        () => change(this.random.pick(machine.drives), "syncMs", [5, this.random.pick([100, 1500])]),
      ),
    slowReplica: (box) => this.#meanwhile(`a disk of ${box.name} is slow`, () => slowReplica(box)),
    pause: ({ name, process }) =>
      this.#meanwhile(`${name} is paused`, () => {
        process.pause();
        return () => process.resume();
      }),
    twoPauses: (box) =>
      Promise.all([
        this.#kinds.pause(box),
        this.#outage().then(() => this.#kinds.pause(this.random.pick(this.site.boxes))),
      ]),
    isolation: ({ name, machine }) => {
      const others = this.random.chance(0.5) ? this.world.machines : this.site.boxes.map((box) => box.machine);
      return this.#meanwhile(`${name} is cut off`, () => this.world.lan.isolate(machine, others));
    },
    // It comes back as soon as it has been replaced, with records that it must truncate. Then it crashes.
    deposedLeader: () => {
      const { site, world } = this;
      const leader = site.leader("orders");
      if (!leader) return undefined;
      world.note(`${leader.name} is cut off until another leads`);
      const heal = world.lan.isolate(leader.machine, site.boxes.map((box) => box.machine));
      return world.until("another leader", () => site.leader("orders") !== leader, 6000).then(heal, heal);
    },
    oneWayPartition: ({ name, machine }) => {
      const other = this.random.pick(this.site.boxes).machine;
      return other !== machine &&
        this.#meanwhile(`${name} cannot reach ${other.name}`, () => this.world.lan.block(machine, other));
    },
    cutLink: (box) => {
      const other = this.random.pick(this.site.boxes);
      return other !== box && this.#meanwhile(`${box.name} is cut from ${other.name}`, () => cutLink(box, other));
    },
    delays: ({ name, machine }) =>
      this.#meanwhile(`${name}'s packets are delayed`, () => {
        const { lan, machines } = this.world;
        const ends = machines.map((other) => lan.slow(machine, other, this.random.pick([0, 50, 2000])));
        return () => ends.forEach((end) => end());
      }),
    lateIsrChange: (box) =>
      this.takeDown(box, () => box.kill())?.then(() =>
        this.#meanwhile("a request to grow an ISR may be late", () => this.#ambushIsrChanges())
      ),
    clockJump: ({ name, machine }) => {
      this.world.note(`${name}'s clock jumps`);
      machine.wallOriginMs += this.random.between(-5, 5) * YEAR_MS;
      return Promise.resolve();
    },
  };

  /** In a topic that deletes nothing by age or request. */
  #rotOneReplica(box) {
    const partition = box.partition(
      ...this.random.pick([["orders", 0], ["orders", 1], ["stock", 0], ["payments", 0], ["balances", 0]]),
    );
    this.#rotten = partition && this.flipBit(box, partition.log);
    return this.#rotten && Promise.resolve();
  }

  /** In any round but the last, which nobody could tell from a torn one. */
  #rotJournal({ name, machine }) {
    const directory = this.random.pick(["/data", ...machine.mounts.keys()]);
    const drive = machine.driveOf(directory);
    const round = this.random.pick(roundsToReplay(drive, directory).slice(0, -1));
    if (!round) return;
    this.world.note(`a bit flips in round ${round.sequence} of ${directory}/journal on ${name}`);
    const position = round.position + this.random.integer(0, round.length - 1);
    drive.require(`${directory}/journal`).rot(position, this.random.integer(0, 7));
  }

  /** Anywhere in a committed batch below the recovery point. Returns the file, if there is such a batch. */
  flipBit(box, log) {
    const limit = Math.min(log.recoveryPoint, log.highWatermark);
    const segment = this.random.pick(log.segments.filter(({ size, end }) => size > 0 && end.offset <= limit));
    if (!segment) return undefined;
    const { path, size } = segment;
    const drive = box.machine.driveOf(path);
    const file = drive.require(path);
    // Bits rot on the disk. What is being served comes from the page cache, and would not show it yet.
    if (file.sliceCount > 0 || this.world.nowMs - file.readMs <= 1000) return undefined;
    const position = this.random.integer(0, size - 1);
    this.world.note(`a bit flips at byte ${position} of ${path} on ${box.name}`);
    file.rot(position, this.random.integer(0, 7));
    return { drive, path, file };
  }

  /**
   * Three things that chance seldom brings together: a leader's request to admit a follower is held up for less than the
   * session timeout, that follower's records stall, and an operator gives the partition to another leader.
   */
  #ambushIsrChanges() {
    const { site, random } = this;
    const spring = (link, { topicId, index, add: [{ nodeId }] }) => {
      const delayMs = random.between(500, 2000);
      link.connection.stall(delayMs);
      const { peers } = site.box(nodeId)?.services ?? {};
      for (const { link: { peer } } of peers?.all() ?? []) {
        peers.bulkLink(peer.directoryId).then(({ connection }) => connection.peer.stall(delayMs + 500), () => {});
      }
      const { metadata } = site.controller?.services ?? {};
      const { replicas, isr, leader, reassignment } = metadata?.image.topicsById.get(topicId)?.partitions[index] ?? {};
      const next = isr?.find((id) => id !== leader);
      if (next === undefined || reassignment) return;
      const order = [...new Set([next, ...replicas])];
      metadata.submit({ kind: "reassign", topicId, index, replicas: order, mayChangeFactor: false })
        .then(() => metadata.submit({ kind: "electLeaders", election: "preferred", partitions: [{ topicId, index }] }))
        .catch((error) => assert(error instanceof KafkaError, error));
    };
    const onSend = (_box, link, _method, request) => {
      const change = request?.kind === "alterIsr" && request.changes.find(({ add }) => add.length > 0);
      if (change) spring(link, change);
    };
    site.sendListeners.add(onSend);
    return () => site.sendListeners.delete(onSend);
  }

  /** Calls `end`, and starts the box again after an outage. Undefined if it is down already. */
  takeDown(box, end) {
    if (this.#held.has(box) || !box.broker) return undefined;
    this.#held.add(box);
    return (async () => {
      await end();
      await this.#outage();
      this.#held.delete(box);
      if (!box.broker) box.start();
    })();
  }

  /** `begin` returns what ends the fault. */
  #meanwhile(what, begin) {
    if (this.#current.has(what)) return undefined;
    this.#current.add(what);
    this.world.note(what);
    const end = begin();
    return this.#outage().then(() => {
      this.world.note(`no longer: ${what}`);
      this.#current.delete(what);
      end();
    });
  }

  #outage() {
    return this.world.sleep(this.random.between(0, this.random.pick([200, 3000, 10_000])));
  }
}

/** Sets a field, and returns what sets it back. */
function change(object, field, value) {
  const before = object[field];
  object[field] = value;
  return () => object[field] = before;
}
