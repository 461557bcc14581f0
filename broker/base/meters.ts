import { Histogram } from "../../host/histogram.ts";
import type { Clock } from "../../host/mod.ts";
import { ClientTraffic } from "./client_traffic.ts";
import { HeartbeatMeter } from "./heartbeat_meter.ts";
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

class Counts {
  isrShrinks = 0;
  isrExpansions = 0;
  copiedBytes = 0;
  cleanerPasses = 0;
  cleanerReadBytes = 0;
  cleanerKeptBytes = 0;
  shareRecordsGivenUp = 0;
}

/** What a node has counted since it started. Whatever can be read off its state at a scrape is not kept here. */
export class Meters {
  readonly traffic = new Traffic();
  readonly clients: ClientTraffic;
  readonly heartbeat: HeartbeatMeter;
  readonly kafka = new RequestMeters();
  readonly http = new RequestMeters();
  readonly #counts = new Counts();
  readonly #startMs: number;

  constructor(readonly clock: Clock) {
    this.clients = new ClientTraffic(clock);
    this.heartbeat = new HeartbeatMeter(clock);
    this.#startMs = clock.monotonicMs();
  }

  get uptimeMs(): number {
    return Math.round(this.clock.monotonicMs() - this.#startMs);
  }

  get counts(): Readonly<Counts> {
    return this.#counts;
  }

  countIsrChange(before: readonly number[], after: readonly number[]): void {
    this.#counts.isrShrinks += before.filter((id) => !after.includes(id)).length;
    this.#counts.isrExpansions += after.filter((id) => !before.includes(id)).length;
  }

  /** Counts bytes that this node has copied from a leader. */
  countCopied(bytes: number): void {
    this.#counts.copiedBytes += bytes;
  }

  /** Counts records that a share group has delivered as often as it may, and that nobody has accepted or rejected. */
  countGivenUp(records: number): void {
    this.#counts.shareRecordsGivenUp += records;
  }

  countCompaction(bytesBefore: number, bytesAfter: number): void {
    this.#counts.cleanerPasses++;
    this.#counts.cleanerReadBytes += bytesBefore;
    this.#counts.cleanerKeptBytes += bytesAfter;
  }
}

function newRequestMeter(): RequestMeter {
  return new RequestMeter();
}
