import type { Clock } from "../../host/mod.ts";
import * as is from "./shape.ts";

export const HeartbeatReport = is.object({
  /** Since this node last delivered one. Null if it never has. */
  ageMs: is.nullable(is.number),
  /** Why its last attempt failed, if it did. */
  error: is.nullable(is.string),
});
export type HeartbeatReport = is.Infer<typeof HeartbeatReport>;

/** How a node has fared with the site's heartbeat to the centre. */
export class HeartbeatMeter {
  #deliveredMs?: number;
  #error: string | null = null;

  constructor(private readonly clock: Clock) {}

  get report(): HeartbeatReport {
    const ageMs = this.#deliveredMs === undefined ? null : Math.round(this.clock.monotonicMs() - this.#deliveredMs);
    return { ageMs, error: this.#error };
  }

  noteDelivery(): void {
    this.#deliveredMs = this.clock.monotonicMs();
    this.#error = null;
  }

  noteFailure(message: string): void {
    this.#error = message;
  }
}
