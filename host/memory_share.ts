/** A refusal shows as a problem for this long. */
const RECENT_MS = 5 * 60_000;

/** One named part of the node's memory budget. Its users count what they hold, by their own estimate. */
export class MemoryShare {
  #usedBytes = 0;
  #refusedMs = -Infinity;

  /** `holds` says what it is for, as in "consumer groups and their offsets". */
  constructor(readonly holds: string, readonly limitBytes: number, private readonly nowMs: () => number) {}

  get usedBytes(): number {
    return this.#usedBytes;
  }

  get hasRefusedRecently(): boolean {
    return this.nowMs() - this.#refusedMs < RECENT_MS;
  }

  fits(bytes: number): boolean {
    return this.#usedBytes + bytes <= this.limitBytes;
  }

  /** The most that one of several users may hold, if it holds `ownBytes` now: what the others leave, or its assured part. */
  roomFor(ownBytes: number, assuredFraction: number): number {
    return Math.max(assuredFraction * this.limitBytes, this.limitBytes - this.#usedBytes + ownBytes);
  }

  /** Never refuses, since what has been acknowledged must load whatever the limit. Ask `fits` before taking on more. */
  take(bytes: number): void {
    this.#usedBytes += bytes;
  }

  release(bytes: number): void {
    this.#usedBytes -= bytes;
  }

  /** Notes that something was refused for want of room, and returns the reason in words for the client. */
  refuse(): string {
    this.#refusedMs = this.nowMs();
    return `The memory for ${this.holds} is full; raise memory.max.bytes`;
  }
}
