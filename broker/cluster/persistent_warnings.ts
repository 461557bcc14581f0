import { LogLimiter } from "../../host/log_limiter.ts";
import type { Host } from "../../host/mod.ts";

/** Most waits are over before this, and are not worth a line. */
const GRACE_MS = 2000;
const RATE = { lines: 1, intervalMs: 300_000 };

/** Logs each warning that persists: soon after it first arises, and then now and again. */
export class PersistentWarnings {
  #warnings = new Map<string, { sinceMs: number; limiter: LogLimiter }>();

  constructor(private readonly host: Host, private readonly currentWarnings: () => (string | undefined)[]) {}

  check(): void {
    const { clock, logger } = this.host;
    const nowMs = clock.monotonicMs();
    const stateOf = (text: string) =>
      this.#warnings.get(text) ?? { sinceMs: nowMs, limiter: new LogLimiter(clock, RATE) };
    const current = this.currentWarnings().filter((text) => text !== undefined);
    this.#warnings = new Map(current.map((text) => [text, stateOf(text)]));
    for (const [text, { sinceMs, limiter }] of this.#warnings) {
      if (nowMs >= sinceMs + GRACE_MS && limiter.admit()) logger.warn(text);
    }
  }
}
