import type { Host } from "../../host/mod.ts";

/** Most waits are over before this, and are not worth a line. */
const PATIENCE_MS = 2000;
const REPEAT_MS = 300_000;

/** Logs each complaint that persists: soon after it first arises, and then now and again. */
export class PersistentWarnings {
  #dueMs = new Map<string, number>();

  constructor(private readonly host: Host, private readonly complaints: () => (string | undefined)[]) {}

  look(): void {
    const nowMs = this.host.clock.monotonicMs();
    const current = this.complaints().filter((text) => text !== undefined);
    this.#dueMs = new Map(current.map((text) => [text, this.#dueMs.get(text) ?? nowMs + PATIENCE_MS]));
    for (const [text, dueMs] of this.#dueMs) {
      if (nowMs < dueMs) continue;
      this.host.logger.warn(text);
      this.#dueMs.set(text, nowMs + REPEAT_MS);
    }
  }
}
