/**
 * The clock by which stored things age. It counts the time that the node has run over all its starts, so no wrong wall
 * clock can move it. Records also age by the time switched off, where a synchronised wall clock has measured that.
 * Every doubt is settled towards a lower age.
 */
import { Serial } from "../host/async.ts";
import type { Host } from "../host/mod.ts";
import { readChecked, writeChecked } from "./checked_file.ts";

const RUNNING_TIME_FILE = "running-time";

/** This keeps the file within one block. */
const MAX_DOWNTIMES = 64;
/** Two readings of a synchronised clock may disagree with the running time by this much. */
const TOLERANCE_MS = 1000;
/** The clock is saved at least hourly. A log that is further ahead than this was stamped by another node's. */
const MAX_UNSAVED_MS = 65 * 60_000;

/** A reading of a synchronised wall clock. */
interface Reading {
  readonly runningMs: number;
  /** The wall clock less the running time, which grows only by downtime. The greatest seen, so that none counts twice. */
  readonly originMs: number;
}

/** Time that passed uncounted, all of it after the running time `afterMs`. */
type Downtime = readonly [afterMs: number, lengthMs: number];

interface Saved {
  readonly runningMs: number;
  /** Set by a clean stop. */
  readonly isFinal?: true;
  readonly reading?: Reading;
  readonly downtimes?: readonly Downtime[];
}

export class RunningTime {
  /** Whether the last process ended without saving, and so has lost some of its running time. */
  readonly wasInterrupted: boolean;
  /** The most that the last process can have reached. */
  readonly #maxReachedMs: number;
  readonly #writes = new Serial();
  #monotonicAtZeroMs: number;
  #reading?: Reading;
  #downtimes: readonly Downtime[];
  #hasReadClock = false;

  private constructor(private readonly host: Host, private readonly directory: string, saved: Saved | undefined) {
    this.wasInterrupted = saved !== undefined && !saved.isFinal;
    this.#maxReachedMs = !saved ? Infinity : saved.isFinal ? 0 : saved.runningMs + MAX_UNSAVED_MS;
    // One more, so that nothing written from now on seems to have lived through the downtime that has just ended.
    this.#monotonicAtZeroMs = host.clock.monotonicMs() - (saved?.runningMs ?? 0) - 1;
    this.#reading = saved?.reading;
    this.#downtimes = saved?.downtimes ?? [];
  }

  static async open(host: Host, directory: string): Promise<RunningTime> {
    const saved = await readChecked<Saved | number>(host.disk, directory, RUNNING_TIME_FILE);
    // Format 1 holds a bare number.
    return new RunningTime(host, directory, typeof saved === "number" ? { runningMs: saved } : saved);
  }

  nowMs(): number {
    return this.host.clock.monotonicMs() - this.#monotonicAtZeroMs;
  }

  /** At least how long ago the running time was `runningMs`, with the time switched off. */
  elapsedSince(runningMs: number): number {
    return this.#downtimes.reduce(
      (sum, [afterMs, lengthMs]) => runningMs <= afterMs ? sum + lengthMs : sum,
      this.nowMs() - runningMs,
    );
  }

  /** Whether the logs may know of a later time than the file did. */
  get mayBeBehind(): boolean {
    return this.#maxReachedMs > 0;
  }

  /** Takes evidence from the logs at a start. Call it before anything is stamped, which the leap would otherwise age. */
  hasRunFor(runningMs: number): void {
    if (runningMs <= this.#maxReachedMs) this.#monotonicAtZeroMs -= Math.max(0, runningMs + 1 - this.nowMs());
  }

  /** Returns whether the wall clock is synchronised. The first time that it is, this counts the downtime before the start. */
  readWallClock(): boolean {
    const wallMs = this.host.clock.synchronizedWallMs();
    if (wallMs === undefined) return false;
    const runningMs = Math.floor(this.nowMs());
    const originMs = wallMs - runningMs;
    const last = this.#reading ?? { runningMs, originMs };
    const uncountedMs = originMs - last.originMs;
    // While this process runs, a leap of the wall clock shows a wrong reading, not downtime.
    if (uncountedMs > TOLERANCE_MS && !this.#hasReadClock) {
      this.#downtimes = shortened([...this.#downtimes, [last.runningMs, uncountedMs]]);
    }
    // A clock that is behind an earlier reading may be hiding downtime, which must not be put down to a later moment.
    if (uncountedMs > -TOLERANCE_MS) this.#reading = { runningMs, originMs: Math.max(originMs, last.originMs) };
    return this.#hasReadClock = true;
  }

  /** A crash loses the running time since the last save or index entry, which only makes things live longer. */
  save({ isFinal } = { isFinal: false }): Promise<void> {
    return this.#writes.run(() =>
      writeChecked<Saved>(this.host.disk, this.directory, RUNNING_TIME_FILE, {
        runningMs: Math.ceil(this.nowMs()),
        isFinal: isFinal || undefined,
        reading: this.#reading,
        downtimes: this.#downtimes.length > 0 ? this.#downtimes : undefined,
      })
    );
  }
}

/**
 * Merges two neighbours if there are too many. The records between them then seem younger by up to their joint length,
 * so it takes the two for which that is the smallest share of those records' age.
 */
function shortened(downtimes: readonly Downtime[]): readonly Downtime[] {
  if (downtimes.length <= MAX_DOWNTIMES) return downtimes;
  const [latestMs] = downtimes.at(-1)!;
  const merged = (i: number): Downtime => [downtimes[i][0], downtimes[i][1] + downtimes[i + 1][1]];
  const shares = downtimes.slice(1).map(([afterMs], i) =>
    merged(i)[1] / downtimes.slice(i + 1).reduce((ageMs, [, lengthMs]) => ageMs + lengthMs, latestMs - afterMs)
  );
  const i = shares.indexOf(Math.min(...shares));
  return downtimes.toSpliced(i, 2, merged(i));
}
