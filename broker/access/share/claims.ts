/**
 * A claim locks records of one partition for a worker that has no session. This tells a receipt that is sent again from one
 * whose lock went to another worker. It remembers the locks that ended with their records unfinished, which are few: any
 * other lock that is gone was ended by its own acknowledgement.
 */
import type { OffsetRange } from "../../../storage/batch_walk.ts";
import * as is from "../../base/shape.ts";
import { type InFlight, rangeAt, Verdict } from "./in_flight.ts";

/** The state epoch in which it was made, and its number in that epoch. */
export const ClaimId = is.object({ epoch: is.natural, number: is.natural });
export type ClaimId = is.Infer<typeof ClaimId>;

export const Receipt = is.object({ ...ClaimId.fields, offset: is.natural });
export type Receipt = is.Infer<typeof Receipt>;

interface Ending extends OffsetRange {
  readonly number: number;
  readonly cause: "released" | "lapsed";
}

export class Claims {
  readonly #finishedEarlier: readonly OffsetRange[];
  readonly #endings: Ending[] = [];
  #count = 0;
  /** Claims up to this number may have had endings that are forgotten. */
  #forgottenNumber = 0;

  constructor(private readonly epoch: number, private readonly inFlight: InFlight) {
    this.#finishedEarlier = inFlight.finishedRanges();
  }

  /** How many ranges it keeps, apart from the one that it always has. */
  get rangeCount(): number {
    return this.#finishedEarlier.length - 1 + this.#endings.length;
  }

  next(): ClaimId {
    return { epoch: this.epoch, number: ++this.#count };
  }

  noteEnding(number: number, { offset, endOffset }: OffsetRange, cause: Ending["cause"]): void {
    this.#endings.push({ number, offset, endOffset, cause });
  }

  keepAtMost(endingCount: number): void {
    for (const { number } of this.#endings.splice(0, this.#endings.length - endingCount)) {
      this.#forgottenNumber = Math.max(this.#forgottenNumber, number);
    }
  }

  isHeld({ epoch, number, offset }: Receipt): boolean {
    return epoch === this.epoch && this.inFlight.holderOf(offset) === number;
  }

  /** Whether a receipt that holds no lock has had this effect already. Accepting and rejecting have the same. */
  isRepeat({ epoch, number, offset }: Receipt, verdict: Verdict): boolean {
    const isFinal = verdict === Verdict.Accept || verdict === Verdict.Reject;
    // Who finished a record is not stored. A failover cuts off replies, so it was most likely this worker.
    if (epoch !== this.epoch) return isFinal && rangeAt(this.#finishedEarlier, offset) !== undefined;
    const ending = this.#endings.find((it) => it.number === number && it.offset <= offset && offset < it.endOffset);
    if (ending) return verdict === Verdict.Release && ending.cause === "released";
    return isFinal && number > this.#forgottenNumber && this.inFlight.isFinishedAt(offset);
  }
}
