import { Histogram } from "../../host/histogram.ts";
import type { Clock } from "../../host/mod.ts";
import { Traffic } from "./traffic.ts";

/** The requests of one Kafka API or HTTP route. */
class RequestMeter {
  readonly durations = new Histogram();
  /** By Kafka's error code or HTTP's status. */
  readonly errors = new Map<number, number>();

  readonly countError = (code: number): void => void this.errors.set(code, (this.errors.get(code) ?? 0) + 1);
}

/** Keyed by names of our own, never a client's, and only by those that have been used. */
class RequestMeters extends Map<string, RequestMeter> {
  of(name: string): RequestMeter {
    return this.getOrInsertComputed(name, newRequestMeter);
  }
}

/** What a node has counted since it started. Whatever can be read off its state at a scrape is not kept here. */
export class Meters {
  readonly traffic = new Traffic();
  readonly kafka = new RequestMeters();
  readonly http = new RequestMeters();
  readonly isr = { shrinks: 0, expansions: 0 };
  readonly cleaner = { passes: 0, bytesBefore: 0, bytesAfter: 0 };
  readonly following = { copiedBytes: 0 };
  readonly #startMs: number;

  constructor(readonly clock: Clock) {
    this.#startMs = clock.monotonicMs();
  }

  get uptimeMs(): number {
    return Math.round(this.clock.monotonicMs() - this.#startMs);
  }
}

function newRequestMeter(): RequestMeter {
  return new RequestMeter();
}
