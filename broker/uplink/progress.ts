/**
 * What the remote has been sent of each partition, as stored in its compacted progress topic. The key
 * `site/topic id/partition` holds the last position with its span, and `site#span id/topic id/partition` an earlier span.
 * With `batches-N` for the span's id, it holds a chunk of fingerprints. `site#moved` marks both ends of a move.
 */
import type { NewRecord } from "../../protocol/records.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import { chunksFor, type FingerprintChunk, type PassedBatch, slotOf } from "./fingerprints.ts";
import type { Position, Span } from "./span.ts";
import { NO_TIMESTAMP } from "./timestamps.ts";

/** For each partition. A copy of the site that is older than all of them sends the backlog that it held again. */
const MAX_SPANS = 256;
/** Stands for a span's id in the key that keeps the last position of release 0.1.0. */
const UNMARKED = "unmarked";
const CHUNK_PREFIX = "batches-";
const MOVED = "moved";

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export type EpochPosition = Pick<Position, "offset" | "leaderEpoch">;

export interface StoredProgress {
  /** The last position that any copy of the site has stored. */
  head: Position;
  /** By id, in the order of their last change, with that of `head`. */
  readonly spans: Map<string, Span>;
  /** By what stands for a span's id in their keys. */
  readonly chunks: Map<string, FingerprintChunk>;
  /** As far as release 0.1.0 got, which stored no spans. */
  unmarked?: EpochPosition;
}

export class Progress {
  #partitions = new Map<string, StoredProgress>();
  #hasMoved = false;

  constructor(private readonly siteId: string) {}

  copy(): Progress {
    const copy = new Progress(this.siteId);
    copy.#partitions = structuredClone(this.#partitions);
    copy.#hasMoved = this.#hasMoved;
    return copy;
  }

  /** Whether it was read from a partition that the site has moved to, or from. */
  get hasMoved(): boolean {
    return this.#hasMoved;
  }

  isOwn({ key }: NewRecord): boolean {
    return decoder.decode(key ?? undefined).split(/[#/]/, 1)[0] === this.siteId;
  }

  of({ topicId, index }: TopicIdPartition): StoredProgress {
    return this.#partitions.get(keyOf({ topicId, index })) ??
      { head: { topicId, index, offset: 0 }, spans: new Map(), chunks: new Map() };
  }

  /**
   * The records that store a position, with the spans that have ended and the batches that were passed on the way
   * there.
   */
  recordsFor(position: Position, endedSpans: readonly Span[], passedBatches: readonly PassedBatch[]): NewRecord[] {
    const { head, spans, chunks, unmarked } = this.of(position);
    const { span } = position;
    const ended = new Map([...head.span ? [head.span] : [], ...endedSpans].map((span) => [span.id, span]));
    if (span) ended.delete(span.id);
    const surplus = [...spans.keys()].filter((id) => id !== span?.id && !ended.has(id)).slice(0, -MAX_SPANS);
    return [
      ...unmarked && !head.span ? [this.#record(position, UNMARKED, unmarked)] : [],
      ...ended.values().map((span) => this.#record(position, span.id, span)),
      ...chunksFor(chunks.values(), passedBatches).map((chunk) =>
        this.#record(position, CHUNK_PREFIX + slotOf(chunk), chunk)
      ),
      ...surplus.map((id) => this.#record(position, id, null)),
      this.#headRecord(position),
    ];
  }

  /** The records that make this progress anew in another partition. The last says that all have arrived. */
  recordsForMove(): NewRecord[] {
    const records = [...this.#partitions.values()].flatMap(({ head, spans, chunks, unmarked }) => [
      ...unmarked ? [this.#record(head, UNMARKED, unmarked)] : [],
      ...[...spans, ...chunks].map(([id, value]) => this.#record(head, id, value)),
      this.#headRecord(head),
    ]);
    return [...records, this.movedMark()];
  }

  movedMark(): NewRecord {
    return { key: encoder.encode(`${this.siteId}#${MOVED}`), value: encoder.encode("true"), timestamp: NO_TIMESTAMP };
  }

  tombstonesFor(topicIds: ReadonlySet<string>): NewRecord[] {
    return [...this.#partitions.values()].filter(({ head }) => topicIds.has(head.topicId)).flatMap((
      { head, spans, chunks },
    ) => [...spans.keys(), ...chunks.keys(), UNMARKED, undefined].map((spanId) => this.#record(head, spanId, null)));
  }

  /** Takes committed records of this site. */
  apply(records: Iterable<NewRecord>): void {
    for (const { key, value } of records) {
      const [owner, topicId, index] = decoder.decode(key ?? undefined).split("/");
      const [, spanId] = owner.split("#");
      this.#hasMoved ||= spanId === MOVED;
      if (index === undefined) continue;
      this.#store({ topicId, index: Number(index) }, spanId, value && decoder.decode(value));
    }
  }

  #store(partition: TopicIdPartition, spanId: string | undefined, json: string | null): void {
    const stored = this.of(partition);
    if (json === null) {
      if (spanId === undefined) this.#partitions.delete(keyOf(partition));
      else if (spanId.startsWith(CHUNK_PREFIX)) stored.chunks.delete(spanId);
      else stored.spans.delete(spanId);
      return;
    }
    this.#partitions.set(keyOf(partition), stored);
    const keep = (span: Span) => {
      stored.spans.delete(span.id);
      stored.spans.set(span.id, span);
    };
    if (spanId === UNMARKED) stored.unmarked = JSON.parse(json);
    else if (spanId?.startsWith(CHUNK_PREFIX)) stored.chunks.set(spanId, JSON.parse(json));
    else if (spanId !== undefined) keep(JSON.parse(json));
    else {
      const { offset, leaderEpoch, span }: EpochPosition & { span?: Span | null } = JSON.parse(json);
      stored.head = { ...partition, offset, leaderEpoch, span: span ?? undefined };
      if (span) keep(span);
      else if (span === undefined) stored.unmarked = { offset, leaderEpoch };
    }
  }

  #headRecord(position: Position): NewRecord {
    const { offset, leaderEpoch, span = null } = position;
    return this.#record(position, undefined, { offset, leaderEpoch, span });
  }

  #record({ topicId, index }: TopicIdPartition, spanId: string | undefined, value: object | null): NewRecord {
    return {
      key: encoder.encode(`${this.siteId}${spanId === undefined ? "" : `#${spanId}`}/${topicId}/${index}`),
      value: value && encoder.encode(JSON.stringify(value)),
      timestamp: NO_TIMESTAMP,
    };
  }
}
