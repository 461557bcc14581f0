/**
 * Finds the partitions whose next records will really be sent. The others have only something to skip: markers, aborted
 * records, or records that have been at the remote. They must not be added to the transaction, nor their topics created.
 * Two clusters that forward to each other would otherwise answer each marker with another, and each prefixed topic with a
 * longer one, without end.
 */
import { sleep } from "../../host/async.ts";
import { batchesIn } from "../../protocol/batch.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import { recordsIn } from "../../protocol/records.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import type { DuePartition } from "./backlog.ts";
import type { UplinkContext } from "./context.ts";
import type { Path } from "./path.ts";

/** Reads from the page cache never give local clients a turn, so they get one after this much. */
const BYTES_PER_TURN = 512 * 1024;

export class SendablePartitions {
  /** Partitions that were sending when last seen. They are taken on trust, so that a backlog is not read twice. */
  #sending = new Set<string>();

  constructor(private readonly context: Pick<UplinkContext, "host" | "router">) {}

  async findSending(due: readonly DuePartition[], path: Path, signal: AbortSignal): Promise<Set<DuePartition>> {
    const { router, host: { clock } } = this.context;
    const found = new Set<DuePartition>();
    let readBytes = 0;
    for (const candidate of due) {
      const { position, position: { topicId, index }, bounds } = candidate;
      if (this.#sending.has(keyOf(position))) {
        found.add(candidate);
        continue;
      }
      const offset = Math.max(position.offset, bounds.startOffset);
      // The transaction meets the same error, and deals with it.
      const read = await router.read({ topicId, index, offset, maxBytes: 1 }).catch(ignoreRefusal);
      if (!read) continue;
      if (hasRecordToSend(read.bytes, offset, path)) found.add(candidate);
      if ((readBytes += read.bytes.length) < BYTES_PER_TURN) continue;
      readBytes = 0;
      await sleep(clock, 0, signal);
    }
    this.#sending = new Set(found.values().map(({ position }) => keyOf(position)));
    return found;
  }

  /** The partition has got further without sending anything. */
  invalidate(partition: TopicIdPartition): void {
    this.#sending.delete(keyOf(partition));
  }
}

function hasRecordToSend(bytes: Uint8Array, fromOffset: number, path: Path): boolean {
  for (const batch of batchesIn(bytes)) {
    for (const { offset, headers } of recordsIn(batch)) if (offset >= fromOffset && path.extend(headers)) return true;
  }
  return false;
}
