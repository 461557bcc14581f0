import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { visibleRecords } from "../../protocol/client/fetched.ts";
import type { Position } from "../../protocol/client/partitions.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import type { StoredRecord } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { type Heartbeat, MAX_HEARTBEAT_BYTES, parseHeartbeat, parseKey, type SiteKey } from "./heartbeat.ts";

/** Whoever may write to the topic can invent keys. This is room for some 50,000 healthy sites. */
const MAX_BOARD_BYTES = 32 * 1024 * 1024;
const ENTRY_BYTES = 300;
const MAX_KEY_BYTES = 128;

const decoder = new TextDecoder();

export interface Arrival extends SiteKey {
  readonly offset: number;
  /** By the centre's clock. Null where the topic kept its producers' timestamps. */
  readonly arrivalMs: number | null;
  /** Undefined if something else was written under the site's key. */
  readonly heartbeat: Heartbeat | undefined;
}

/** The latest record of each site. Only those are parsed, since compaction leaves many older ones. */
export class HeartbeatBoard {
  readonly #entries = new Map<string, Omit<Arrival, "heartbeat"> & { readonly value: Uint8Array }>();
  #bytes = 0;
  #ignored = 0;
  #isFull = false;

  get arrivals(): Arrival[] {
    return Array.from(
      this.#entries.values(),
      ({ value, ...entry }) => ({ ...entry, heartbeat: parseHeartbeat(value) }),
    );
  }

  get heldBytes(): number {
    return this.#bytes;
  }

  /** Records under keys that are no site's, and batches that cannot be read. */
  get ignored(): number {
    return this.#ignored;
  }

  /** Whether a site has been left out for want of room. */
  get isFull(): boolean {
    return this.#isFull;
  }

  /** Takes the topic's batches in order. */
  add(bytes: Uint8Array, from: Position): void {
    for (const batch of batchesIn(bytes)) {
      const { logAppendTime, maxTimestamp } = readBatchHeader(batch);
      try {
        for (const record of visibleRecords(batch, from, [])) this.#apply(record, logAppendTime ? maxTimestamp : null);
      } catch (error) {
        if (!isRefusal(error, ErrorCode.CorruptMessage)) throw error;
        this.#ignored++;
      }
    }
  }

  #apply({ key: keyBytes, value, offset }: StoredRecord, arrivalMs: number | null): void {
    const key = keyBytes && keyBytes.length <= MAX_KEY_BYTES ? decoder.decode(keyBytes) : "";
    const earlier = this.#entries.get(key);
    if (earlier) {
      this.#entries.delete(key);
      this.#bytes -= ENTRY_BYTES + earlier.value.length;
    }
    if (!value) return;
    const site = earlier ?? parseKey(key);
    if (!site) return void this.#ignored++;
    const kept = value.length > MAX_HEARTBEAT_BYTES ? NO_BYTES : value.slice();
    if (!earlier && this.#bytes >= MAX_BOARD_BYTES) return void (this.#isFull = true);
    // A site that is known stays so, if need be as one that cannot be read.
    const entry = {
      name: site.name,
      id: site.id,
      offset,
      arrivalMs,
      value: this.#bytes < 2 * MAX_BOARD_BYTES ? kept : NO_BYTES,
    };
    this.#entries.set(key, entry);
    this.#bytes += ENTRY_BYTES + entry.value.length;
  }
}
