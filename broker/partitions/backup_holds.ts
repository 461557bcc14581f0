import type { Clock } from "../../host/mod.ts";

/** The backups for which this node's retention and compaction wait. Each hold lapses unless it is renewed. */
export class BackupHolds {
  readonly #untilMs = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  get isHolding(): boolean {
    for (const [id, untilMs] of this.#untilMs) if (untilMs <= this.clock.monotonicMs()) this.#untilMs.delete(id);
    return this.#untilMs.size > 0;
  }

  set(id: string, durationMs: number): void {
    this.#untilMs.set(id, this.clock.monotonicMs() + durationMs);
  }
}
