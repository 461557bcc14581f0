import { Listeners } from "../host/async.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import type { LogStore } from "./log_store.ts";
import { SetAsideTally } from "./set_aside_tally.ts";
import type { Volume } from "./volume.ts";

const MIB = 1024 * 1024;
const MAX_RESERVE_BYTES = 32 * MIB;
const RESERVE_SHARE = 0.05;
/** Below this much room, a ring buffer starts to drop. */
const MAX_SLACK_BYTES = 128 * MIB;
const SLACK_SHARE = 0.1;
/** A refused batch holds up smaller ones until it fits, but for no more than this share, since it may never fit. */
const MAX_AWAITED_SHARE = 0.25;
/** The disk is asked again after this many bytes, and at most this often while it is full. */
const ALLOWANCE_BYTES = MIB;
const FULL_RECHECK_MS = 100;
/** A partition's directory and side files, in blocks of 4 KiB. */
const PARTITION_OVERHEAD_BYTES = 5 * 4096;

interface Gauge {
  readonly capacityBytes: number;
  allowanceBytes: number;
  /** The last batch, or the largest that is being refused. Without room for it a follower is full, like its leader. */
  batchBytes: number;
  /** Set while records are refused. */
  refusal?: { readonly reason: string; readonly ms: number };
}

/** Stops records short of a full disk and of `disk.max.bytes`, so that all else still has room. */
export class DiskSpace {
  #dropped = { records: 0, bytes: 0 };
  readonly #gauges = new WeakMap<Volume, Gauge>();
  readonly #lowListeners = new Listeners();

  constructor(private readonly logs: LogStore, private readonly maxBytes: number) {}

  /** Calls back when a measurement has found a `shortage`, or records are refused. */
  onLow(listener: () => void): Disposable {
    return this.#lowListeners.add(listener);
  }

  /** What a ring buffer has dropped since the start. */
  get dropped(): { readonly records: number; readonly bytes: number } {
    return this.#dropped;
  }

  countDropped(records: number, bytes: number): void {
    this.#dropped = { records: this.#dropped.records + records, bytes: this.#dropped.bytes + bytes };
  }

  /** What is kept for the operator, in all directories. */
  get setAsideBytes(): number {
    return this.logs.volumes.reduce((sum, volume) => sum + SetAsideTally.of(volume).bytes, 0);
  }

  /** Why records are being refused, for each directory where they are. */
  get refusals(): string[] {
    return this.logs.volumes.flatMap((volume) => this.refusalAt(volume) ?? []);
  }

  refusalAt(volume: Volume): string | undefined {
    return this.#gauges.get(volume)?.refusal?.reason;
  }

  isRefusing(volume: Volume): boolean {
    return this.refusalAt(volume) !== undefined;
  }

  /** Throws a retriable `KafkaError` unless that many bytes of records may be written. */
  admit(volume: Volume, bytes: number): void {
    const gauge = this.#gaugeOf(volume);
    const awaitedBytes = Math.min(bytes, MAX_AWAITED_SHARE * gauge.capacityBytes);
    gauge.batchBytes = Math.max(awaitedBytes, gauge.refusal ? gauge.batchBytes : 0);
    // One batch early, so that the listeners hear of the last that fits.
    if (gauge.allowanceBytes < 2 * bytes || volume.reservedBytes === 0) {
      const isFresh = gauge.refusal && volume.host.clock.monotonicMs() - gauge.refusal.ms < FULL_RECHECK_MS;
      if (!isFresh) this.review(volume, bytes);
      if (gauge.refusal) throw new KafkaError(ErrorCode.KafkaStorageError, gauge.refusal.reason);
    }
    gauge.allowanceBytes -= bytes;
  }

  /** Measures a volume, and takes or releases its reserve to match. */
  review(volume: Volume, wantedBytes = 1): void {
    const gauge = this.#gaugeOf(volume);
    const { roomBytes, reserveBytes, slackBytes, reason } = this.#measure(volume);
    const fits = roomBytes >= Math.max(wantedBytes, gauge.refusal ? this.#roomToResume(volume) : gauge.batchBytes);
    if (fits && volume.reservedBytes !== reserveBytes) volume.holdReserve(reserveBytes);
    if (fits && volume.reservedBytes > 0) {
      gauge.refusal = undefined;
      gauge.allowanceBytes = Math.min(roomBytes, Math.max(wantedBytes, Math.min(ALLOWANCE_BYTES, slackBytes / 8)));
    } else {
      if (!gauge.refusal) volume.releaseReserve();
      gauge.refusal = { reason, ms: volume.host.clock.monotonicMs() };
      gauge.allowanceBytes = 0;
    }
    if (gauge.refusal || roomBytes < slackBytes) this.#lowListeners.notify();
  }

  /** Which limit is near, if any: that of the whole node, or this volume's disk. */
  shortage(volume: Volume): "node" | "disk" | undefined {
    const { roomBytes, slackBytes, limit } = this.#measure(volume);
    return roomBytes < Math.max(slackBytes, this.#roomToResume(volume)) ? limit : undefined;
  }

  /** What a ring buffer keeps however full its disk is. Less than the slack, so that it can be written within that. */
  ringFloorFor(volume: Volume): number {
    return this.#slackFor(volume) / 2;
  }

  /** What records may still take. */
  roomAt(volume: Volume): number {
    return Math.max(0, this.#measure(volume).roomBytes);
  }

  capacityOf(volume: Volume): number {
    return this.#gaugeOf(volume).capacityBytes;
  }

  reserveFor(volume: Volume): number {
    const totalBytes = Math.min(this.capacityOf(volume), this.maxBytes / this.logs.volumes.length);
    return Math.ceil(Math.min(MAX_RESERVE_BYTES, RESERVE_SHARE * totalBytes));
  }

  /** With any less, writes would stop again at once. */
  #roomToResume(volume: Volume): number {
    return this.#gaugeOf(volume).batchBytes + this.reserveFor(volume) / 4;
  }

  #slackFor(volume: Volume): number {
    return Math.min(MAX_SLACK_BYTES, SLACK_SHARE * this.capacityOf(volume));
  }

  #gaugeOf(volume: Volume): Gauge {
    const known = this.#gauges.get(volume);
    if (known) return known;
    const gauge = {
      capacityBytes: Math.min(volume.space().totalBytes, this.maxBytes),
      allowanceBytes: 0,
      batchBytes: 0,
    };
    this.#gauges.set(volume, gauge);
    return gauge;
  }

  #measure(volume: Volume) {
    const { freeBytes } = volume.space();
    const volumeCount = this.logs.volumes.length;
    const reserveBytes = this.reserveFor(volume);
    const slackBytes = this.#slackFor(volume);
    // The margin is for what is written between two measurements, and for the file system's own needs.
    const diskRoom = freeBytes + volume.reservedBytes - reserveBytes - reserveBytes / 4;
    const nodeRoom = this.maxBytes === Infinity
      ? Infinity
      : this.maxBytes - volumeCount * reserveBytes - this.#usedBytes();
    const limit = nodeRoom < diskRoom ? "node" as const : "disk" as const;
    const reason = limit === "node"
      ? `This node has reached its disk.max.bytes of ${this.maxBytes}`
      : `The disk of ${volume.path} is full`;
    return { roomBytes: Math.min(diskRoom, nodeRoom), reserveBytes, slackBytes, limit, reason };
  }

  #usedBytes(): number {
    return this.logs.all().reduce(
      (sum, { log }) => sum + log.diskBytes + PARTITION_OVERHEAD_BYTES,
      this.logs.journalBytes + this.setAsideBytes,
    );
  }
}
