/** Bytes are taken first and paid for by waiting, so nothing is ever too large for a rate. The rate may change at any time. */
export class TokenBucket {
  #usedBytes = 0;
  #bytesPerSecond = 1;
  #updatedMs = 0;

  /** After a quiet time, `burstSeconds` of the rate cost no wait. Debt beyond `maxDelaySeconds` is forgiven. */
  constructor(private readonly burstSeconds: number, private readonly maxDelaySeconds = Infinity) {}

  /** How long until it is as good as new. */
  refillMs(nowMs: number): number {
    return this.#updatedMs + 1000 * this.#usedBytes / this.#bytesPerSecond - nowMs;
  }

  /** Returns the delay in milliseconds that is now owed. */
  take(bytes: number, bytesPerSecond: number, nowMs: number): number {
    const usedBytes = Math.max(0, this.#usedBytes - bytesPerSecond * (nowMs - this.#updatedMs) / 1000) + bytes;
    this.#usedBytes = Math.min(usedBytes, (this.burstSeconds + this.maxDelaySeconds) * bytesPerSecond);
    this.#bytesPerSecond = bytesPerSecond;
    this.#updatedMs = nowMs;
    return Math.max(0, Math.round(1000 * (this.#usedBytes / bytesPerSecond - this.burstSeconds)));
  }
}
