import { BackgroundQueue } from "../../host/async.ts";
import { stampBatch } from "../../protocol/batch.ts";
import { Log } from "../../storage/log.ts";
import { RangeMemory } from "../../storage/range_memory.ts";
import { Scratch } from "../../storage/scratch.ts";
import { unbudgetedMemory } from "../../storage/storage_memory.ts";
import { TailBudget } from "../../storage/tail_budget.ts";
import { World } from "../sim/world.ts";
import { batchOf, recordsOf } from "../support/records.ts";

const DIRECTORY = "/orders-0";

/** One log on a simulated machine. */
export class LogRig {
  faults = [];

  static async open({ seed = 1, segmentBytes = 1 << 20 } = {}) {
    const rig = new LogRig();
    rig.world = new World({ seed });
    rig.machine = rig.world.addMachine("box");
    rig.drive = rig.machine.drive;
    rig.segmentBytes = segmentBytes;
    const { disk } = rig.machine.spawn().host;
    disk.makeDirectory(DIRECTORY);
    await disk.syncDirectory("/");
    await rig.reopen();
    return rig;
  }

  async reopen() {
    this.process = this.machine.spawn();
    const memory = unbudgetedMemory();
    const context = {
      memory,
      host: this.process.host,
      syncDurations: { observe() {} },
      syncTimer: { start: () => new DisposableStack() },
      rangeMemory: new RangeMemory(this.process.host.clock, memory.background),
      scratch: new Scratch(memory.background),
      tailBudget: new TailBudget(),
      checkpointQueue: new BackgroundQueue(this.process.host.clock, 1),
      runningMs: () => this.world.nowMs,
      elapsedSince: (runningMs) => this.world.nowMs - runningMs,
      reportFault: (error) => this.faults.push(error),
      reportFailedChange: (error) => this.faults.push(error),
    };
    this.log = await Log.open(context, DIRECTORY);
    this.log.configure({ segmentBytes: this.segmentBytes, flushMessages: 1, flushMs: 0 });
  }

  append(values, { epoch = 0, ...options } = {}) {
    const batch = batchOf(values, options);
    stampBatch(batch, this.log.endOffset, epoch);
    this.log.append(batch);
  }

  async durable() {
    await this.world.until("the sync", () => this.log.durableOffset === this.log.endOffset);
  }

  async values() {
    const batches = await Array.fromAsync(this.log.batches(this.log.startOffset, this.log.endOffset));
    return batches.flatMap(recordsOf).map(({ value }) => value);
  }

  /** The records of one `read`. */
  async read(offset, limits = {}) {
    const all = { endOffset: this.log.endOffset, maxBytes: 1 << 20, atLeastOne: true };
    using slice = (await this.log.read(offset, { ...all, ...limits }))?.slice;
    const bytes = new Uint8Array(slice?.length ?? 0);
    await slice?.read(bytes, 0);
    return recordsOf(bytes);
  }

  files(extension) {
    return this.drive.list(DIRECTORY).filter((name) => name.endsWith(extension)).map((name) => `${DIRECTORY}/${name}`);
  }

  [Symbol.dispose]() {
    this.world[Symbol.dispose]();
  }
}
