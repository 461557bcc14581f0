import { Histogram } from "../../host/histogram.ts";
import { SimulatedDisk } from "./disk.ts";
import { DirectoryNode, Drive } from "./drive.ts";
import { Lan, SimulatedNetwork } from "./network.ts";
import { SeededRandom } from "./random.ts";
import { Scheduler } from "./scheduler.ts";

const DAY_MS = 86_400_000;
/** A broker logs these and carries on, but they must still fail a test. */
const OUTLIVED_BUG = /because of a bug|misshapen/;
/** A simulated process takes no time and no memory. */
const WEIGHTLESS = {
  cpuMs: 0,
  residentBytes: 0,
  heapUsedBytes: 0,
  heapTotalBytes: 0,
  externalBytes: 0,
  collections: 0,
  collectingMs: 0,
  loopDelays: new Histogram(),
};

/** Machines on a LAN, in virtual time. All that happens follows from the seed. Set `SIM_LOG=1` to watch. */
export class World {
  machines = [];
  /** Every line that any process has logged, and the faults between them. */
  lines = [];
  /** For a test that provokes an exception or sends a misshapen message. */
  expectsBugs = false;
  #isVerbose = Deno.env.has("SIM_LOG");

  constructor({ seed = 1, limitMs = 30 * DAY_MS, onError = (error) => Promise.reject(error) } = {}) {
    this.seed = seed;
    this.random = new SeededRandom(seed);
    this.scheduler = new Scheduler(limitMs, onError);
    this.lan = new Lan(this);
  }

  get nowMs() {
    return this.scheduler.nowMs;
  }

  addMachine(name) {
    const machine = new Machine(this, name, `10.0.0.${this.machines.length + 1}`);
    this.machines.push(machine);
    return machine;
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.scheduler.after(delayMs, resolve));
  }

  /** Returns the first truthy result of `condition`. */
  async until(what, condition, timeoutMs = 60_000) {
    for (const deadlineMs = this.nowMs + timeoutMs; this.nowMs < deadlineMs; await this.sleep(20)) {
      const result = await condition();
      if (result) return result;
    }
    throw new Error(`Seed ${this.seed}: waited ${timeoutMs} ms in vain for ${what}`);
  }

  note(text) {
    const line = `${(this.nowMs / 1000).toFixed(4).padStart(10)} ${text}`;
    this.lines.push(line);
    if (this.#isVerbose) console.log(line);
  }

  [Symbol.dispose]() {
    this.scheduler.stop();
  }
}

class Machine {
  drive = new Drive();
  /** Further drives, by the top-level directory at which each is mounted. */
  mounts = new Map();
  listeners = new Map();
  processes = new Set();
  hasPower = true;
  /** What the wall clock shows at the start of the world. */
  wallOriginMs = Date.UTC(2030, 0);
  /** What its kernel says of that clock. */
  isClockSynchronized = false;

  constructor(world, name, ip) {
    this.world = world;
    this.name = name;
    this.ip = ip;
  }

  /** Mounts a new, empty drive. */
  mount(path) {
    const drive = new Drive();
    drive.changeNames({ ...drive.locate(path), node: new DirectoryNode() });
    drive.beginDirectorySync(drive.root)({ failed: false });
    this.mounts.set(path, drive);
    return drive;
  }

  get drives() {
    return [this.drive, ...this.mounts.values()];
  }

  driveOf(path) {
    return this.mounts.size > 0 && this.mounts.get(`/${path.split("/")[1]}`) || this.drive;
  }

  /** Switches the machine on if need be, and starts a process. Its `host` is what a broker runs on. */
  spawn() {
    this.hasPower = true;
    return new Process(this);
  }

  cutPower() {
    this.hasPower = false;
    for (const process of this.processes) process.kill();
    for (const drive of this.drives) drive.losePower(this.world.random);
  }
}

class Process {
  isAlive = true;
  #heldWhilePaused;

  constructor(machine) {
    const { world } = machine;
    const bornMs = world.nowMs - world.random.between(0, 1000);
    const log = (level) => (message) => {
      world.note(`${machine.name} ${level} ${message}`);
      if (!world.expectsBugs && OUTLIVED_BUG.test(message)) world.scheduler.onError(new Error(message));
    };
    this.machine = machine;
    machine.processes.add(this);
    this.host = {
      disk: new SimulatedDisk(this, world.random),
      network: new SimulatedNetwork(this, world.lan),
      random: world.random,
      stateDirectories: ["/state"],
      memoryLimitBytes: Infinity,
      countGarbage() {},
      logger: { debug: log("debug"), info: log("info"), warn: log("warn"), error: log("error") },
      measureProcess: () => Promise.resolve(WEIGHTLESS),
      clock: {
        monotonicMs: () => world.nowMs - bornMs,
        wallMs: () => Math.floor(machine.wallOriginMs + world.nowMs),
        synchronizedWallMs: () => machine.isClockSynchronized ? this.host.clock.wallMs() : undefined,
        // A real timer never fires early, whatever the rounding.
        after: (delayMs, callback) => this.after(delayMs + 0.001, callback),
        nextTurn: () => new Promise((resolve) => this.after(0.001, resolve)),
      },
    };
  }

  after(delayMs, callback) {
    // A timer that falls due during a pause can still be cancelled.
    const timer = this.machine.world.scheduler.after(delayMs, () => this.soon(() => timer.run && callback()));
    return timer;
  }

  /** Calls back now, or after a pause, or never if the process is dead. */
  soon(callback) {
    if (this.#heldWhilePaused) this.#heldWhilePaused.push(callback);
    else if (this.isAlive) callback();
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** As SIGSTOP. */
  pause() {
    this.#heldWhilePaused ??= [];
  }

  resume() {
    const held = this.#heldWhilePaused ?? [];
    this.#heldWhilePaused = undefined;
    for (const callback of held) this.after(0, callback);
  }

  /** As kill -9: the page cache stays. Call it after `world.sleep`, when the process has no promise left to run. */
  kill() {
    const { machine } = this;
    this.isAlive = false;
    machine.processes.delete(this);
    for (const [port, { process }] of machine.listeners) if (process === this) machine.listeners.delete(port);
    for (const socket of this.host.network.sockets) socket.close({ silently: !machine.hasPower });
  }
}
