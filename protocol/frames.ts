import type { Connection } from "../host/mod.ts";
import { int32At, MalformedError } from "./reader.ts";

/** Each connection keeps this much. Most requests fit, and so need nothing from anyone else's memory. */
const OWN_BUFFER_BYTES = 4096;
/** And only this much until a read has filled it, since many connections say little or nothing. */
const FIRST_BUFFER_BYTES = 256;
const PREFIX_BYTES = 4;

/** A buffer on loan for a frame that does not fit the connection's own. */
export interface Loan extends Disposable {
  readonly buffer: Uint8Array;
  /** Set if the lender has itself read the rest of the frame from the connection, into its place in the buffer. */
  readonly hasWholeFrame?: boolean;
  /** Tells the lender that bytes are still arriving. */
  progressed(): void;
  /** Asks to keep the buffer for another frame. False if others are waiting for it. */
  renew(): boolean;
}

/** Gives a buffer of at least that size when memory allows, or undefined if the connection has ended first. */
export type Lender = (bytes: number, arrived: Uint8Array) => Loan | Promise<Loan | undefined>;

/** A loan that nobody waits to have back. */
export function freeLoan(buffer: Uint8Array): Loan {
  return { buffer, progressed() {}, renew: () => true, [Symbol.dispose]() {} };
}

export const lendFreshBuffer: Lender = (bytes) => freeLoan(new Uint8Array(bytes));

/** Cuts a stream into frames that each start with an int32 length. */
export class FrameReader implements Disposable {
  #own = new Uint8Array(FIRST_BUFFER_BYTES);
  #loan?: Loan;
  #buffer: Uint8Array = this.#own;
  #start = 0;
  #end = 0;
  /** Set while the buffer is a copy of what was unread in a loan. */
  #remainder?: Disposable;
  #hasCutFrame = false;
  #mayBorrow?: Promise<void>;

  /** `countRemainder` is told of the bytes that are kept when a loan has to go back before they are read. */
  constructor(
    private readonly connection: Connection,
    private maxFrameBytes: number,
    private readonly lend: Lender,
    private readonly countRemainder?: (bytes: number) => Disposable,
  ) {}

  /** Applies to every frame that has not been returned yet. */
  limitFramesTo(maxBytes: number): void {
    this.maxFrameBytes = maxBytes;
  }

  /** Gives back its loan, for a connection that has to wait. Small frames and the stream's end are still read. */
  borrowNothingUntil(resumed: Promise<void>): void {
    const mayBorrow = this.#mayBorrow = Promise.all([this.#mayBorrow, resumed]).then(() => {
      if (this.#mayBorrow === mayBorrow) this.#mayBorrow = undefined;
    });
    this.#returnLoan();
  }

  /** The next frame without its prefix, or undefined at the end. It is valid until the next call of any method. */
  async read(): Promise<Uint8Array | undefined> {
    while (true) {
      const frame = this.buffered();
      if (frame) return frame;
      if (!this.#makeRoom()) {
        if (!await this.#borrow()) return undefined;
        continue;
      }
      const count = await this.connection.read(this.#buffer.subarray(this.#end, this.#readLimit()));
      if (count === 0) return undefined;
      this.#end += count;
      this.#loan?.progressed();
    }
  }

  /** As `read`, but only if the frame has already arrived. */
  buffered(): Uint8Array | undefined {
    const frameEnd = this.#start + this.#neededBytes();
    if (frameEnd > this.#end) return undefined;
    const frame = this.#buffer.subarray(this.#start + PREFIX_BYTES, frameEnd);
    this.#start = frameEnd;
    this.#hasCutFrame = true;
    return frame;
  }

  [Symbol.dispose](): void {
    this.#loan?.[Symbol.dispose]();
    this.#loan = undefined;
    this.#dropRemainder();
  }

  #neededBytes(): number {
    if (this.#end - this.#start < PREFIX_BYTES) return PREFIX_BYTES;
    const length = int32At(this.#buffer, this.#start);
    if (length < 0 || length > this.maxFrameBytes) throw new FrameSizeError(length, this.maxFrameBytes);
    return PREFIX_BYTES + length;
  }

  /** Frames tend to be alike. The start of one that will not fit after this one would only have to be moved. */
  #readLimit(): number {
    const needed = this.#neededBytes();
    const fitsAnother = this.#start + 2 * needed <= this.#buffer.length;
    return fitsAnother || !this.#loan ? this.#buffer.length : this.#start + needed + PREFIX_BYTES;
  }

  /** Moves what there is of the next frame to where all of it will fit. Returns false if that takes a new loan. */
  #makeRoom(): boolean {
    const needed = this.#neededBytes();
    const mayKeep = !this.#hasCutFrame || this.#loan?.renew();
    this.#hasCutFrame = false;
    if (this.#own.length < OWN_BUFFER_BYTES && Math.max(needed, this.#end) >= FIRST_BUFFER_BYTES) {
      this.#own = new Uint8Array(OWN_BUFFER_BYTES);
    }
    if (needed <= OWN_BUFFER_BYTES) this.#moveTo(this.#own);
    else if (mayKeep && this.#start + needed <= this.#buffer.length) return true;
    else if (mayKeep && needed <= this.#buffer.length) this.#moveTo(this.#buffer, this.#loan);
    else return false;
    return true;
  }

  /** Returns false if the connection ends first. */
  async #borrow(): Promise<boolean> {
    const needed = this.#neededBytes();
    // Holding one loan while waiting for another could deadlock.
    this.#returnLoan();
    if (this.#mayBorrow) await this.#mayBorrow;
    const loan = await this.lend(needed, this.#buffer.subarray(this.#start, this.#end));
    if (loan) this.#moveTo(loan.buffer, loan);
    if (loan?.hasWholeFrame) this.#end = needed;
    return loan !== undefined;
  }

  #returnLoan(): void {
    if (!this.#loan) return;
    const bytes = this.#end - this.#start;
    // Counted first, since the loan's return lets the next borrower in.
    const remainder = bytes > OWN_BUFFER_BYTES ? this.countRemainder?.(bytes) : undefined;
    this.#moveTo(new Uint8Array(bytes));
    this.#remainder = remainder;
  }

  #dropRemainder(): void {
    this.#remainder?.[Symbol.dispose]();
    this.#remainder = undefined;
  }

  #moveTo(buffer: Uint8Array, loan?: Loan): void {
    if (this.#end > this.#start && (buffer !== this.#buffer || this.#start > 0)) {
      buffer.set(this.#buffer.subarray(this.#start, this.#end));
    }
    if (loan !== this.#loan) this.#loan?.[Symbol.dispose]();
    if (buffer !== this.#buffer) this.#dropRemainder();
    this.#loan = loan;
    this.#buffer = buffer;
    this.#end -= this.#start;
    this.#start = 0;
  }
}

export class FrameSizeError extends MalformedError {
  constructor(readonly length: number, limit: number) {
    super(`a frame of ${length} bytes is outside the limit of ${limit}`);
  }
}
