import type { Host } from "../../host/mod.ts";

/** Most waits are over before this, and are not worth a line. */
const GRACE_MS = 2000;
const REPEAT_MS = 300_000;

/** Logs each warning that persists: soon after it first arises, and then now and again. */
export class PersistentWarnings {
  #dueMs = new Map<string, number>();

  constructor(private readonly host: Host, private readonly currentWarnings: () => (string | undefined)[]) {}

  check(): void {
    const nowMs = this.host.clock.monotonicMs();
    const current = this.currentWarnings().filter((text) => text !== undefined);
    this.#dueMs = new Map(current.map((text) => [text, this.#dueMs.get(text) ?? nowMs + GRACE_MS]));
    for (const [text, dueMs] of this.#dueMs) {
      if (nowMs < dueMs) continue;
      this.host.logger.warn(text);
      this.#dueMs.set(text, nowMs + REPEAT_MS);
    }
  }
}
