import { BackgroundQueue } from "../host/async.ts";
import { Histogram } from "../host/histogram.ts";
import { logBug } from "../host/log_bug.ts";
import { LogLimiter } from "../host/log_limiter.ts";
import { ClosedError, errnoOf, type Host, messageOf, StartupError } from "../host/mod.ts";
import { KafkaError } from "../protocol/errors.ts";
import { isIoError, isShortage, type StorageContext } from "./context.ts";
import { RangeMemory } from "./range_memory.ts";
import type { RunningTime } from "./running_time.ts";
import { Scratch } from "./scratch.ts";
import type { StorageMemory } from "./storage_memory.ts";
import { SyncTimer } from "./sync_timer.ts";
import { TailBudget } from "./tail_budget.ts";

const RESERVE_FILE = "reserve";
const PROBE_FILE = "sync-probe";
const CONCURRENT_CHECKPOINTS = 16;
const WARNING_RATE = { lines: 1, intervalMs: 60_000 };

/** A locked directory that holds logs, for as long as its disk behaves. */
export abstract class Volume implements StorageContext, Disposable {
  /** It stays the same wherever the directory is mounted. */
  abstract readonly id: string;
  /** The size of the reserve file, or 0 while it is released. */
  reservedBytes = 0;
  readonly syncDurations = new Histogram();
  readonly syncTimer: SyncTimer;
  readonly rangeMemory: RangeMemory;
  readonly scratch: Scratch;
  readonly tailBudget = new TailBudget();
  readonly checkpointQueue: BackgroundQueue;
  readonly #failure = Promise.withResolvers<Error>();
  readonly #warnings: LogLimiter;

  constructor(
    readonly host: Host,
    readonly path: string,
    readonly time: RunningTime,
    readonly memory: StorageMemory,
    private readonly lock: Disposable,
  ) {
    this.checkpointQueue = new BackgroundQueue(host.clock, CONCURRENT_CHECKPOINTS);
    this.syncTimer = new SyncTimer(host.clock);
    this.rangeMemory = new RangeMemory(host.clock, memory.background);
    this.scratch = new Scratch(memory.background);
    this.#warnings = new LogLimiter(host.clock, WARNING_RATE);
  }

  runningMs(): number {
    return this.time.nowMs();
  }

  elapsedSince(runningMs: number): number {
    return this.time.elapsedSince(runningMs);
  }

  /** Resolves with the reason if the directory goes offline. It comes back only through recovery. */
  get failure(): Promise<Error> {
    return this.#failure.promise;
  }

  readonly reportFault = (error: unknown): void => {
    if (isIoError(error)) return this.reportFailedChange(error);
    // These only say that the log has closed, or has damage that is already known.
    if (error instanceof ClosedError || error instanceof KafkaError) return;
    logBug(this.host.logger, `An operation in ${this.path}`, error);
  };

  reportFailedChange(error: unknown): void {
    if (error instanceof ClosedError) return;
    if (!isShortage(error)) {
      return this.#failure.resolve(
        new StartupError(`The data directory ${this.path} failed: ${messageOf(error)}`, { cause: error }),
      );
    }
    if (errnoOf(error) === "ENOSPC" || errnoOf(error) === "EDQUOT") this.releaseReserve();
    if (this.#warnings.admit()) this.host.logger.error(`Cannot write to ${this.path} for now: ${messageOf(error)}`);
  }

  /** A disk that cannot tell has failed, and has no room. */
  space(): { totalBytes: number; freeBytes: number } {
    try {
      return this.host.disk.space(this.path);
    } catch (error) {
      this.reportFault(error);
      return { totalBytes: 0, freeBytes: 0 };
    }
  }

  /** Takes up space that neither records nor other programs can then have. */
  holdReserve(bytes: number): void {
    try {
      this.host.disk.allocate(`${this.path}/${RESERVE_FILE}`, bytes);
      this.reservedBytes = bytes;
    } catch (error) {
      this.reportFault(error);
    }
  }

  /** Frees that space for metadata, committed offsets and compaction. */
  releaseReserve(): void {
    this.reservedBytes = 0;
    try {
      const path = `${this.path}/${RESERVE_FILE}`;
      if (this.host.disk.exists(path)) this.host.disk.allocate(path, 0);
    } catch (error) {
      if (!isShortage(error)) this.reportFault(error);
    }
  }

  /** For a step of a start that can be repeated. If it finds no room, it has the reserve for a second try. */
  withReserve<T>(step: () => Promise<T>): Promise<T> {
    return step().catch((error) => {
      if (!isShortage(error)) throw error;
      this.reportFault(error); // That releases the reserve.
      return step();
    });
  }

  /** Gives the sync timer something to measure. */
  async probe(): Promise<void> {
    const path = `${this.path}/${PROBE_FILE}`;
    try {
      {
        using file = this.host.disk.create(path);
        file.write(new Uint8Array(1), 0);
        using _timing = this.syncTimer.start();
        await file.sync();
      }
      await this.host.disk.remove(path);
    } catch (error) {
      this.reportFault(error);
    }
  }

  [Symbol.dispose](): void {
    this.syncTimer[Symbol.dispose]();
    this.scratch[Symbol.dispose]();
    this.lock[Symbol.dispose]();
  }
}

/** A fault is that disk's alone. */
export function onVolume<T>(volume: Volume, task: () => Promise<T>): Promise<T> {
  return task().catch((error) => {
    volume.reportFailedChange(error);
    throw error;
  });
}
