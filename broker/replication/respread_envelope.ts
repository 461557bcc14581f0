/**
 * An envelope that two histories spread over different numbers of partitions has other parts in each, so its records are
 * matched by their content. That is sound because like records go to one partition, unless the envelope has twins.
 */
import { readBatchHeader } from "../../protocol/batch.ts";
import { mayHaveTwins, spreadGrowth } from "../../protocol/keyed_batch.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { type ContentCounts, contentOf } from "./request_prefix.ts";
import type { SentRequest } from "./sent_keys.ts";

/** What one partition has under a key in the leader's history. */
export interface Held {
  readonly index: number;
  readonly offset: number;
  readonly nextOffset: number;
  readonly count: number;
  readonly fingerprint: number;
  readonly isComplete: boolean;
  readonly isSpread: boolean;
}

/** Where the sender's part was, and the most partitions that each history's topic can have had. */
export interface Spreads {
  readonly sentIndex: number;
  readonly sentLimit: number;
  readonly heldLimit: number;
}

/** Whether the leader's history has this as a part of the same envelope, but of another spread. */
export function isRespread(sent: SentRequest, held: Held, { sentLimit, heldLimit }: Spreads): boolean {
  const growth = spreadGrowth(sent.fingerprint, held.fingerprint);
  return sent.isSpread && held.isSpread && growth !== 0 && -sentLimit < growth && growth < heldLimit;
}

/** The batches that one message has of the sender's part, and how many of each of their records the leader's history has. */
export class RespreadPart {
  readonly contents: readonly string[];
  /** It falls as records are matched. */
  readonly #heldCounts = new Map<string, number>();

  constructor(private readonly sent: SentRequest, batches: readonly Uint8Array[]) {
    this.contents = [...new Set(batches.values().flatMap((batch) => recordsIn(batch).map(contentOf)))];
  }

  /** `all` is what the topic's partitions have under the key. */
  async match(all: readonly Held[], spreads: Spreads, count: (part: Held) => Promise<ContentCounts>): Promise<void> {
    const { sent, contents } = this;
    const parts = all.filter((part) => isRespread(sent, part, spreads));
    if (isWhole(sent, parts, spreads)) return contents.forEach((content) => this.#heldCounts.set(content, Infinity));
    const hasTwins = mayHaveTwins(sent.fingerprint);
    for (const part of parts) {
      // Any other part may have just the twin of a record, which would then be lost.
      if (hasTwins && !(part.isComplete && part.index === spreads.sentIndex)) continue;
      for (const [i, found] of (await count(part)).counts.entries()) {
        if (found > 0) this.#heldCounts.set(contents[i], part.isComplete && !hasTwins ? Infinity : found);
      }
    }
  }

  /** Whether the leader's history may have only some of a record's likes, so that those in earlier messages count. */
  get needsEarlier(): boolean {
    return this.#heldCounts.values().some(Number.isFinite);
  }

  passEarlier({ counts, removed }: ContentCounts): void {
    this.contents.forEach((content, i) => this.#take(content, counts[i] + removed));
  }

  /** Takes the batches in order. Returns the records that are not held, if there are any. */
  unheldOf(batch: Uint8Array): Uint8Array | undefined {
    const records = recordsIn(batch).filter((record) => !this.#take(contentOf(record), 1)).toArray();
    return records.length > 0 ? encodeBatch(records, { codec: readBatchHeader(batch).codec }) : undefined;
  }

  #take(content: string, count: number): boolean {
    const heldCount = this.#heldCounts.get(content) ?? 0;
    this.#heldCounts.set(content, heldCount - count);
    return heldCount >= count;
  }
}

/** Whether one spread has a complete part in every partition that it can have had. Its records need not be there still. */
function isWhole(sent: SentRequest, parts: readonly Held[], { sentLimit, heldLimit }: Spreads): boolean {
  const bySpread = Map.groupBy(parts.filter(({ isComplete }) => isComplete), ({ fingerprint }) => fingerprint);
  return bySpread.entries().some(([fingerprint, { length }]) =>
    length >= Math.min(heldLimit, sentLimit + spreadGrowth(sent.fingerprint, fingerprint))
  );
}
