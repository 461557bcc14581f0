/** What goes wrong at a site. Each fault ends by itself, and several may overlap. */
import { Drive } from "../drive.ts";

const YEAR_MS = 365 * 86_400_000;

export class Faults {
  counts = {};
  #active = new Set();
  /** Boxes that a fault has taken down, and will bring back. */
  #held = new Set();
  #lastHost = 100;

  constructor(site, { usesMdns }) {
    this.site = site;
    this.world = site.world;
    this.random = site.world.random;
    // Each seed has its own mix, since a fault that is always there can hide another.
    const kinds = Object.keys(this.#kinds).filter((kind) => kind !== "newAddress" || usesMdns);
    this.enabled = [this.random.pick(kinds), ...kinds.filter(() => this.random.chance(0.6))];
  }

  async injectFor(durationMs) {
    const meanGapMs = this.random.pick([700, 2000, 5000]);
    for (const endMs = this.world.nowMs + durationMs; this.world.nowMs < endMs;) {
      await this.world.sleep(this.random.between(0, 2 * meanGapMs));
      const kind = this.random.pick(this.enabled);
      const box = this.random.chance(0.3) && this.site.controller || this.random.pick(this.site.boxes);
      const fault = this.#kinds[kind](box);
      if (!fault) continue;
      this.counts[kind] = (this.counts[kind] ?? 0) + 1;
      this.#active.add(fault);
      fault.then(() => this.#active.delete(fault));
    }
    await Promise.all(this.#active);
  }

  #kinds = {
    crash: (box) => this.#takeDown(box, () => box.kill()),
    powerCut: (box) => this.#takeDown(box, () => box.cutPower()),
    sitePowerCut: () => Promise.all(this.site.boxes.map((box) => this.#takeDown(box, () => box.cutPower()))),
    restart: (box) => box.services && this.#takeDown(box, () => box.stop()),
    newAddress: (box) =>
      this.#takeDown(box, () => {
        box.cutPower();
        box.machine.ip = `10.0.0.${++this.#lastHost}`;
      }),
    // A disk may be lost only while every other copy is good.
    wipedDisk: (box) =>
      this.#active.size === 0 && !this.site.ailment && this.#takeDown(box, () => {
        box.cutPower();
        box.machine.drive = new Drive();
      }),
    failedSync: (box) =>
      this.#meanwhile(
        `${box.name}'s next sync fails`,
        () => box.machine.drive.failNextSync = true,
        () => box.machine.drive.failNextSync = false,
      ),
    slowDisk: ({ name, machine: { drive } }) =>
      this.#meanwhile(
        `${name}'s disk is slow`,
        () => drive.syncMs = [5, this.random.pick([50, 1500])],
        () => drive.syncMs = [0.2, 3],
      ),
    pause: ({ name, process }) => this.#meanwhile(`${name} is paused`, () => process.pause(), () => process.resume()),
    isolation: ({ name, machine }) => {
      const others = this.random.chance(0.5) ? this.world.machines : this.site.boxes.map((box) => box.machine);
      return this.#disturbLan(`${name} is cut off`, (lan) => lan.isolate(machine, others));
    },
    oneWayPartition: ({ name, machine }) => {
      const other = this.random.pick(this.site.boxes).machine;
      return other !== machine &&
        this.#disturbLan(`${name} cannot reach ${other.name}`, (lan) => lan.block(machine, other));
    },
    delays: ({ name, machine }) =>
      this.#disturbLan(`${name}'s packets are delayed`, (lan) => {
        for (const other of this.world.machines) lan.slow(machine, other, this.random.pick([0, 50, 2000]));
      }),
    clockJump: ({ name, machine }) =>
      this.#meanwhile(
        `${name}'s clock jumps`,
        () => machine.wallOriginMs += this.random.between(-5, 5) * YEAR_MS,
        () => {},
      ),
  };

  #takeDown(box, end) {
    if (this.#held.has(box) || !box.broker) return undefined;
    this.#held.add(box);
    return (async () => {
      await end();
      await this.#outage();
      this.#held.delete(box);
      if (!box.broker) box.start();
    })();
  }

  #disturbLan(what, begin) {
    return this.#meanwhile(what, () => begin(this.world.lan), () => this.world.lan.heal());
  }

  async #meanwhile(what, begin, end) {
    this.world.note(what);
    begin();
    await this.#outage();
    this.world.note(`no longer: ${what}`);
    end();
  }

  #outage() {
    return this.world.sleep(this.random.between(0, this.random.pick([200, 3000, 10_000])));
  }
}
