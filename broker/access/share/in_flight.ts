/**
 * What one share group has done with one partition's records. All below `startOffset` are finished with, all from
 * `endOffset` on are untouched, and runs of records in the same state cover what lies between. Nothing here does I/O or
 * reads a clock.
 */
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import type { OffsetRange } from "../../../storage/batch_walk.ts";

/** Kafka's numbers. */
export enum RecordState {
  Available = 0,
  Acquired = 1,
  Acknowledged = 2,
  Archived = 4,
}

/** Kafka's numbers. `Gap` says that an offset holds no record. */
export enum Verdict {
  Gap = 0,
  Accept = 1,
  Release = 2,
  Reject = 3,
  Renew = 4,
}

export interface Acknowledgement extends OffsetRange {
  readonly verdict: Verdict;
}

export interface Delivery extends OffsetRange {
  readonly deliveryCount: number;
}

/** A member's id, or the number of a claim by a worker that is no member. */
export type Holder = string | number;

export interface Lock {
  readonly memberId: Holder;
  readonly deadlineMs: number;
}

export interface Run extends Delivery {
  readonly state: RecordState;
  /** Set exactly while the state is `Acquired`. */
  readonly lock?: Lock;
}

export interface Demand {
  readonly maxRecords: number;
  /** Otherwise a delivery goes on to the end of a batch, which has to be sent whole in any case. */
  readonly isExact: boolean;
}

export interface DeliveryLimits {
  readonly maxDeliveries: number;
  /** How far past the start offset records are handed out. */
  readonly maxInFlight: number;
}

/** How far finishing a batch may go past `maxInFlight`. Each record can become a run, so this bounds the state. */
const MAX_OVERSHOOT = 10_000;

const sizeOf = ({ offset, endOffset }: OffsetRange) => endOffset - offset;

export class InFlight {
  #startOffset: number;
  #runs: Run[] = [];
  #revision = 0;
  readonly #givenUp: Run[] = [];

  /** The runs are in order. Offsets that they leave out have never been delivered. */
  constructor(startOffset: number, stored: readonly Run[] = []) {
    this.#startOffset = startOffset;
    for (const run of stored) {
      this.#extendTo(run.offset);
      if (run.endOffset > this.endOffset) this.#runs.push(part(run, this.endOffset, run.endOffset));
    }
  }

  get startOffset(): number {
    return this.#startOffset;
  }

  get endOffset(): number {
    return this.#runs.at(-1)?.endOffset ?? this.#startOffset;
  }

  get runCount(): number {
    return this.#runs.length;
  }

  /** Rises with each change that has to be stored. Taking or renewing a lock is none. */
  get revision(): number {
    return this.#revision;
  }

  get nextDeadlineMs(): number {
    return this.#runs.reduce((least, { lock }) => Math.min(least, lock?.deadlineMs ?? Infinity), Infinity);
  }

  /** How many offsets past the start are finished with. */
  get finishedCount(): number {
    return this.#runs.reduce((sum, run) => sum + (isFinished(run) ? sizeOf(run) : 0), 0);
  }

  /** In order, beginning with all that lies below the start. */
  finishedRanges(): OffsetRange[] {
    return [{ offset: 0, endOffset: this.#startOffset }, ...this.#runs.filter(isFinished)];
  }

  holderOf(offset: number): Holder | undefined {
    return rangeAt(this.#runs, offset)?.lock?.memberId;
  }

  isFinishedAt(offset: number): boolean {
    const run = rangeAt(this.#runs, offset);
    return run ? isFinished(run) : offset < this.#startOffset;
  }

  isHeldBy(memberId: string): boolean {
    return this.#runs.some(({ lock }) => lock?.memberId === memberId);
  }

  /** What a successor should start from. It will not know of locks, so a delivery that is under way does not count. */
  snapshot(): Run[] {
    const runs: Run[] = [];
    for (const run of this.#runs) {
      const stored = run.lock ? undelivered(run) : run;
      if (stored.state !== RecordState.Available || stored.deliveryCount > 0) append(runs, stored);
    }
    return runs;
  }

  /** The offsets to read in order to meet a demand, if any record below `visibleEnd` may be handed out. */
  nextRead(visibleEnd: number, maxRecords: number, limits: DeliveryLimits): OffsetRange | undefined {
    const chosen = this.#choose({ offset: 0, endOffset: visibleEnd }, { maxRecords, isExact: true }, limits);
    return chosen.length > 0 ? { offset: chosen[0].offset, endOffset: chosen.at(-1)!.endOffset } : undefined;
  }

  /** Locks available records among those that have been read. */
  acquire(read: OffsetRange, lock: Lock, demand: Demand, limits: DeliveryLimits): Delivery[] {
    const chosen = this.#choose(read, demand, limits);
    this.#extendTo(chosen.at(-1)?.endOffset ?? 0);
    this.#change(chosen, (run) => changed(run, RecordState.Acquired, run.deliveryCount + 1, lock));
    return chosen.map(({ offset, endOffset, deliveryCount }) => ({
      offset,
      endOffset,
      deliveryCount: deliveryCount + 1,
    }));
  }

  /** Applies all of them, or throws and applies none. They are in order, and do not overlap. */
  acknowledge(acknowledgements: readonly Acknowledgement[], renewed: Lock, limits: DeliveryLimits): void {
    this.#checkHeld(acknowledgements, renewed.memberId);
    this.#change(acknowledgements, (run, { verdict }) => {
      if (verdict === Verdict.Renew) return changed(run, RecordState.Acquired, run.deliveryCount, renewed);
      this.#revision++;
      if (verdict === Verdict.Release) return this.#released(run, limits);
      return changed(run, verdict === Verdict.Accept ? RecordState.Acknowledged : RecordState.Archived);
    });
  }

  /** Ends the locks that `isOver` picks, as if their holders had released the records. Returns them as they were. */
  release(isOver: (lock: Lock) => boolean, limits: DeliveryLimits): Run[] {
    const ended = this.#runs.filter(({ lock }) => lock && isOver(lock));
    this.#change(ended, (run) => {
      this.#revision++;
      return this.#released(run, limits);
    });
    return ended;
  }

  /** Undoes a delivery that reached nobody, so that it does not count. The ranges are in order. */
  putBack(ranges: readonly OffsetRange[], holder: Holder): void {
    this.#change(ranges, (run) => run.lock?.memberId === holder ? undelivered(run) : run);
  }

  /** Finishes with offsets that hold nothing to deliver. Those that are locked are left to their holders. */
  skip(ranges: readonly OffsetRange[]): void {
    this.#extendTo(ranges.at(-1)?.endOffset ?? 0);
    this.#change(ranges, (run) => {
      if (run.state !== RecordState.Available) return run;
      this.#revision++;
      return changed(run, RecordState.Archived);
    });
  }

  /** Follows the log's start. A member that holds a record below it can still acknowledge that, to no effect. */
  skipTo(offset: number): void {
    if (offset <= this.#startOffset) return;
    this.#extendTo(offset);
    this.#change([{ offset: 0, endOffset: offset }], (run) => changed(run, RecordState.Archived));
    this.#revision++;
  }

  get hasGivenUp(): boolean {
    return this.#givenUp.length > 0;
  }

  /** The records that have reached the limit of deliveries since the last call. */
  takeGivenUp(): OffsetRange[] {
    return this.#givenUp.splice(0);
  }

  #released(run: Run, { maxDeliveries }: DeliveryLimits): Run {
    if (run.deliveryCount < maxDeliveries) return changed(run, RecordState.Available, run.deliveryCount);
    const archived = changed(run, RecordState.Archived);
    append(this.#givenUp, archived);
    return archived;
  }

  #choose(within: OffsetRange, { maxRecords, isExact }: Demand, limits: DeliveryLimits): Delivery[] {
    const windowEnd = this.#startOffset + limits.maxInFlight;
    const overshoot = isExact ? 0 : MAX_OVERSHOOT;
    const untouched = { offset: this.endOffset, endOffset: Infinity, deliveryCount: 0 };
    const chosen: Delivery[] = [];
    let room = maxRecords;
    for (const run of [...this.#runs.filter(({ state }) => state === RecordState.Available), untouched]) {
      const { deliveryCount } = run;
      const offset = Math.max(run.offset, within.offset);
      const isNew = deliveryCount === 0;
      if (room <= 0 || (isNew && offset >= windowEnd)) continue;
      const end = Math.min(run.endOffset, within.endOffset, isNew ? windowEnd + overshoot : Infinity);
      const count = Math.min(end - offset, room + overshoot);
      if (count <= 0) continue;
      const suspects = suspectsToTry(run, limits);
      if (suspects === undefined) chosen.push({ offset, endOffset: offset + count, deliveryCount });
      else if (chosen.length > 0) break;
      else return [{ offset, endOffset: offset + Math.min(count, suspects), deliveryCount }];
      room -= count;
    }
    return chosen;
  }

  #checkHeld(acknowledgements: readonly Acknowledgement[], memberId: Holder): void {
    let i = 0;
    for (const { offset, endOffset } of acknowledgements) {
      if (endOffset > this.endOffset) {
        const code = this.#runs.length > 0 ? ErrorCode.InvalidRequest : ErrorCode.InvalidRecordState;
        throw new KafkaError(code, `Offset ${endOffset - 1} has not been delivered by this leader`);
      }
      while (this.#runs[i]?.endOffset <= offset) i++;
      for (let j = i; this.#runs[j]?.offset < endOffset; j++) {
        if (this.#runs[j].lock?.memberId === memberId) continue;
        throw new KafkaError(
          ErrorCode.InvalidRecordState,
          `This member does not hold offset ${Math.max(offset, this.#runs[j].offset)}; its lock may have lapsed`,
        );
      }
    }
  }

  #extendTo(endOffset: number): void {
    const offset = this.endOffset;
    if (endOffset > offset) append(this.#runs, changed({ offset, endOffset }, RecordState.Available));
  }

  /** Replaces the parts of runs that lie in `ranges`, which are in order, and moves the start past what is finished. */
  #change<Range extends OffsetRange>(ranges: readonly Range[], replace: (run: Run, range: Range) => Run): void {
    if (ranges.length === 0) return;
    const runs: Run[] = [];
    const keep = (run: Run) => {
      if (isFinished(run) && runs.length === 0) this.#startOffset = run.endOffset;
      else append(runs, run);
    };
    let i = 0;
    for (const run of this.#runs) {
      for (let { offset } = run; offset < run.endOffset;) {
        while (ranges[i]?.endOffset <= offset) i++;
        const range: Range | undefined = ranges[i];
        const isInside = range !== undefined && range.offset <= offset;
        const endOffset = Math.min(run.endOffset, isInside ? range.endOffset : range?.offset ?? Infinity);
        const piece = part(run, offset, endOffset);
        keep(isInside ? replace(piece, range) : piece);
        offset = endOffset;
      }
    }
    this.#runs = runs;
  }
}

/**
 * A record that kills its consumer would use up the deliveries of all that travel with it. So once half are spent, records
 * go out apart from others and in ever smaller numbers, and the last time alone. Undefined for those not yet suspected.
 */
function suspectsToTry(run: Delivery, { maxDeliveries }: DeliveryLimits): number | undefined {
  const excess = run.deliveryCount - Math.max(2, Math.ceil(maxDeliveries / 2));
  if (excess < 0) return undefined;
  return run.deliveryCount >= maxDeliveries - 1 ? 1 : Math.max(1, Math.floor(sizeOf(run) / 2 ** (excess + 1)));
}

/** The ranges are in order. */
export function rangeAt<Range extends OffsetRange>(ranges: readonly Range[], offset: number): Range | undefined {
  for (let low = 0, high = ranges.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (offset < ranges[middle].offset) high = middle;
    else if (offset >= ranges[middle].endOffset) low = middle + 1;
    else return ranges[middle];
  }
}

/** The offsets may be in any order, and repeat. */
export function rangesOf(offsets: readonly number[]): OffsetRange[] {
  const ranges: { offset: number; endOffset: number }[] = [];
  for (const offset of offsets.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && offset <= last.endOffset) last.endOffset = offset + 1;
    else ranges.push({ offset, endOffset: offset + 1 });
  }
  return ranges;
}

function isFinished({ state }: Run): boolean {
  return state === RecordState.Acknowledged || state === RecordState.Archived;
}

function undelivered(run: Run): Run {
  return changed(run, RecordState.Available, run.deliveryCount - 1);
}

/** Finished records keep no count, so that their runs merge. */
function changed({ offset, endOffset }: OffsetRange, state: RecordState, deliveryCount = 0, lock?: Lock): Run {
  return { offset, endOffset, state, deliveryCount, lock };
}

function part(run: Run, offset: number, endOffset: number): Run {
  if (offset === run.offset && endOffset === run.endOffset) return run;
  return changed({ offset, endOffset }, run.state, run.deliveryCount, run.lock);
}

function append(runs: Run[], run: Run): void {
  const last = runs.at(-1);
  const continues = last?.endOffset === run.offset && last.state === run.state &&
    last.deliveryCount === run.deliveryCount && last.lock === run.lock;
  if (continues) runs[runs.length - 1] = part(run, last.offset, run.endOffset);
  else runs.push(run);
}
