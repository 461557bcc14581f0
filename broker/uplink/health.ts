import type { Host } from "../../host/mod.ts";

/** Records that wait for this long, with nothing committed and nothing refused, are no longer merely on their way. */
const STALL_MS = 15_000;
/** A clone shows itself only when it connects, which it does far more often than this while it forwards. */
const CLONE_MEMORY_MS = 3_600_000;

interface LastError {
  readonly message: string;
  /** By the wall clock. */
  readonly atMs: number;
}

/** How forwarding is going, as the status and the list of problems show it. */
export class Health {
  #lastSuccessMs: number | null;
  #lastError?: LastError;
  #isDown = false;
  #isBacklogChecked = false;
  #dueSinceMs = Infinity;
  #cloneSeenMs = -Infinity;

  constructor(private readonly host: Pick<Host, "clock" | "logger">, lastSuccessMs: number | null) {
    this.#lastSuccessMs = lastSuccessMs;
  }

  /** By the wall clock. */
  get lastSuccessMs(): number | null {
    return this.#lastSuccessMs;
  }

  get lastError(): LastError | undefined {
    return this.#lastError;
  }

  /** Whether an error still keeps everything from being forwarded. A new connection is not enough to end that. */
  get isDown(): boolean {
    return this.#isDown;
  }

  /** Whether the logs have been compared with the remote's progress at least once. */
  get isBacklogChecked(): boolean {
    return this.#isBacklogChecked;
  }

  get isStalled(): boolean {
    return this.host.clock.monotonicMs() - this.#dueSinceMs > STALL_MS;
  }

  /** Whether another site forwards under this one's id. */
  get hasClone(): boolean {
    return this.host.clock.monotonicMs() - this.#cloneSeenMs < CLONE_MEMORY_MS;
  }

  /** The logs have been compared with the remote's progress. */
  noteBacklog(hasRecordsDue: boolean): void {
    this.#isBacklogChecked = true;
    if (hasRecordsDue) this.#dueSinceMs = Math.min(this.#dueSinceMs, this.host.clock.monotonicMs());
    else this.#noteWorking();
  }

  /** The remote has committed a new position. */
  noteSuccess(): void {
    this.#lastSuccessMs = this.host.clock.wallMs();
    this.#noteWorking();
  }

  /** One topic cannot be forwarded, while the others may be. */
  noteTopicError(message: string): void {
    this.#lastError = { message, atMs: this.host.clock.wallMs() };
  }

  /** A session has ended over a refusal that the next can avoid, so the link itself works. */
  noteRecoverableRefusal(): void {
    this.#isDown = false;
  }

  /** Nothing can be forwarded. Returns false if that was known already, with the same cause. */
  noteDown(message: string): boolean {
    const isNew = !this.#isDown || message !== this.#lastError?.message;
    this.#lastError = { message, atMs: this.host.clock.wallMs() };
    this.#isDown = true;
    return isNew;
  }

  noteClone(): void {
    this.#cloneSeenMs = this.host.clock.monotonicMs();
  }

  #noteWorking(): void {
    if (this.#isDown) this.host.logger.info("The uplink is connected again");
    this.#isDown = false;
    this.#dueSinceMs = Infinity;
  }
}
