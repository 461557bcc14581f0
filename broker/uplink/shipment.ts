/** One transaction at the remote: records of several partitions, and how far that takes each of them. */
import { sleep } from "../../host/async.ts";
import { batchesIn, crcOf, readBatchHeader } from "../../protocol/batch.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { type NewRecord, recordsIn } from "../../protocol/records.ts";
import type { TopicState, UplinkCounts } from "../metadata/records.ts";
import { hasRecordsAfter, type OffsetBounds } from "../access/router.ts";
import { fingerprintOfBatch, type PassedBatch } from "./fingerprints.ts";
import { letterOf, type Original, reasonOf } from "./letter.ts";
import { Outbox, Setback } from "./outbox.ts";
import type { Target } from "./remote_producer.ts";
import { countRemoved } from "./removals.ts";
import type { Resend } from "./resend.ts";
import type { Session } from "./session.ts";
import { endOfSpan, extendSpan, type Position, type Span } from "./span.ts";
import type { TimestampLimits, TimestampRange } from "./timestamps.ts";

/** The remote's `read_committed` readers wait for as long as a transaction is open. */
const LOADING_MS = 2000;
const READ_BYTES = 512 * 1024;

/** Where the records of a local topic go. */
export interface Destination {
  /** By remote partition. */
  readonly targets: readonly Target[];
  /** Of the local topic. If the remote has as many, a record keeps its partition, and otherwise goes by its key. */
  readonly partitionCount: number;
  readonly limits: TimestampLimits;
  /** Where the remote hides its policy, it is taken to be that of the local topic. */
  readonly isCompacted: boolean;
}

/** A partition with something to forward. */
export interface Source {
  readonly topic: TopicState;
  readonly extent: OffsetBounds;
  /** By the name of the local topic. With none, it only passes over what is not to be sent. */
  readonly destinations: ReadonlyMap<string, Destination>;
  /** Set for the dead letters, which go where their records would have. */
  readonly resend?: Resend;
  readonly endedSpans: Span[];
  readonly passedBatches: PassedBatch[];
  position: Position;
  hasSent?: boolean;
}

export class Shipment {
  readonly counts: { -readonly [Name in keyof UplinkCounts]: number } = { forwarded: 0, deadLetters: 0, skipped: 0 };
  /** For the log, once it is committed. */
  readonly warnings: string[] = [];
  readonly outbox: Outbox;
  readonly #deadlineMs: number;
  readonly #ranges = new Map<Destination, TimestampRange>();
  #hasMoved = false;

  constructor(private readonly session: Session, private readonly quotaBytes: number) {
    const { producer, sender: { setbacks, timestamps, throttle, services: { host: { clock } } } } = session;
    this.outbox = new Outbox(producer, setbacks, timestamps, throttle);
    this.#deadlineMs = clock.monotonicMs() + LOADING_MS;
  }

  /** Takes from each source in turn, and moves its position on, until all are empty or the shipment is full. */
  async load(sources: readonly Source[]): Promise<void> {
    const { clock } = this.session.sender.services.host;
    const queue = [...sources];
    for (let source; !this.#isFull && (source = queue.shift());) {
      const bytesBefore = this.outbox.bytes;
      if (await this.#take(source) && hasRecordsAfter(source.position, source.extent)) queue.push(source);
      // Records that are aborted, or have been at the remote, never lead to the pause in `#makeRoom`.
      if (this.outbox.bytes === bytesBefore) await clock.nextTurn();
    }
  }

  /** Nothing makes it full before it has something, or it might never. */
  get #isFull(): boolean {
    const { throttle, services: { host: { clock } } } = this.session.sender;
    const isLate = clock.monotonicMs() + throttle.delayMs >= this.#deadlineMs;
    return this.outbox.bytes >= this.quotaBytes || (isLate && this.#hasMoved);
  }

  /** Returns false if the shipment is full instead. */
  async #makeRoom(): Promise<boolean> {
    const { throttle, services: { host: { clock } } } = this.session.sender;
    await this.outbox.flush();
    if (this.#isFull) return false;
    // Also without a delay, since reads from the page cache never give local clients a turn.
    await (throttle.delayMs > 0 ? sleep(clock, throttle.delayMs, this.session.closed) : clock.nextTurn());
    return true;
  }

  /** Returns whether the source got further, and may go on. */
  async #take(source: Source): Promise<boolean> {
    const { sender, sender: { setbacks, positions, removals, services: { router } } } = this.session;
    const { topic, extent, position: before, position: { topicId, index } } = source;
    const offset = Math.max(before.offset, extent.startOffset);
    const leaderEpoch = offset === before.offset ? before.leaderEpoch : undefined;
    const read = await router.read({ topicId, index, offset, leaderEpoch, maxBytes: READ_BYTES }).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      setbacks.holdUp(topicId, error);
    });
    if (!read) return false;
    // Under a new leader, the position has to be found anew before any more is sent.
    if (read.nextOffset < offset) positions.doubt(before);
    if (!positions.isChecked(before, sender.progress!)) return false;

    if (before.offset < offset) {
      await removals.report(topic, before, extent);
      if (!source.resend) this.counts.skipped += countRemoved(topic.partitions[index], before.offset, extent);
      this.warnings.push(
        `Offsets ${before.offset} to ${offset - 1} of ${topic.name}-${index} were removed before they were forwarded`,
      );
      source.position = { ...before, offset };
    }
    const letters: NewRecord[] = [];
    const isStopped = await this.#pack(source, read.bytes, letters);
    if (!isStopped) source.position = { ...source.position, offset: read.nextOffset, leaderEpoch: read.leaderEpoch };
    await this.#storeLetters(source, letters);
    this.#hasMoved ||= source.position.offset !== before.offset;
    return !isStopped && source.position.offset !== before.offset;
  }

  /** Moves the source past the batches. Returns true if it stopped short, as the shipment takes no more of it. */
  async #pack(source: Source, bytes: Uint8Array, letters: NewRecord[]): Promise<boolean> {
    const { outbox, session: { path, sender: { setbacks, deadLetters } } } = this;
    const { topic, position, destinations, resend } = source;
    const verdicts = setbacks.verdictsIn(position);
    const lastVerdict = setbacks.lastVerdictIn(position);
    const maxBatchBytes = setbacks.batchBytesFor(topic.id);
    const hasUnsettledLetters = deadLetters.concerns(topic.id);
    for (const batch of batchesIn(bytes)) {
      let refusedOffset: number | undefined;
      const stopAt = (offset: number) => (this.#pass(source, batch, refusedOffset, offset), true);
      for (const record of recordsIn(batch)) {
        const { offset } = record;
        if (offset < position.offset) continue;
        if (resend && offset >= resend.endOffset) return stopAt(offset);
        const original = resend ? resend.open(record) : { topicName: topic.name, index: position.index, record };
        const headers = original && path.extend(original.record.headers);
        if (!headers) continue;
        if (!resend && destinations.size === 0) return stopAt(offset);
        source.hasSent = true;
        const destination = destinations.get(original.topicName);
        const verdict = (resend && objectionTo(resend, original, destination)) ?? verdicts?.get(offset);
        const isStored = hasUnsettledLetters && deadLetters.holds(original);
        if (isStored || verdict !== undefined) {
          if (!isStored) letters.push(letterOf(original, verdict!));
          if (!resend) {
            this.counts.deadLetters++;
            refusedOffset = offset;
          }
        } else {
          const { key, value, timestamp } = record;
          const sent = this.#rangeOf(destination!).admit({ key, value, timestamp, headers });
          const receipt = { source: position, offset, isRestamped: sent.timestamp !== timestamp };
          while (!outbox.add(targetOf(destination!, original), sent, receipt, maxBatchBytes)) {
            if (!await this.#makeRoom()) return stopAt(offset);
          }
          this.#hasMoved = true;
          this.counts.forwarded++;
        }
        // Records past the last verdict may be refused in their turn, and so might every attempt that took them along.
        if (offset === lastVerdict || outbox.bytes >= this.quotaBytes) return stopAt(offset + 1);
      }
      this.#pass(source, batch, refusedOffset);
    }
    return false;
  }

  /** Moves the source past a batch, or past its records below `offset`. */
  #pass(source: Source, batch: Uint8Array, refusedOffset: number | undefined, offset?: number): void {
    const { random } = this.session.sender.services.host;
    const { baseOffset, nextOffset, leaderEpoch, recordCount, maxTimestamp } = readBatchHeader(batch);
    const { position, position: { span: last } } = source;
    const startOffset = Math.max(position.offset, baseOffset);
    const endOffset = offset ?? nextOffset;
    const epochId = source.topic.partitions[position.index].epochIds?.[leaderEpoch];
    const records = { leaderEpoch, epochId, startOffset, endOffset, crc: crcOf(batch), maxTimestamp, refusedOffset };
    const span = recordCount > 0 && startOffset < endOffset
      ? extendSpan(last, records, () => random.bytes(6).toHex())
      : last;
    if (last && last.id !== span?.id) source.endedSpans.push(last);
    if (span && span !== last) {
      source.passedBatches.push({
        spanId: span.id,
        startOffset: last?.id === span.id ? endOfSpan(last) : startOffset,
        fingerprint: fingerprintOfBatch(batch),
      });
    }
    source.position = { ...position, offset: endOffset, leaderEpoch, span };
  }

  #rangeOf(destination: Destination): TimestampRange {
    const { targets: [{ topic }], limits } = destination;
    return this.#ranges.get(destination) ??
      this.#ranges.getOrInsert(destination, this.session.sender.timestamps.rangeFor(topic.name, limits));
  }

  async #storeLetters({ topic, position }: Source, letters: readonly NewRecord[]): Promise<void> {
    if (letters.length === 0) return;
    const { deadLetters, setbacks } = this.session.sender;
    await deadLetters.write(letters).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      const cause = new Setback(error.code, `Cannot store a dead letter: ${error.message}`);
      setbacks.holdUp(topic.id, cause);
      throw cause;
    });
    this.warnings.push(
      `${letters.length} record(s) of ${topic.name}-${position.index} are in ${deadLetters.topic?.name}, ` +
        `refused by the remote: ${quote(reasonOf(letters[0]))}`,
    );
  }
}

/** Why a letter must stay one, whatever the remote would say. */
function objectionTo({ latestValues }: Resend, original: Original, destination?: Destination): string | undefined {
  if (!destination) return "Its topic does not match uplink.topics";
  const wouldUndo = destination.isCompacted && latestValues.mayBeOutdated(original);
  return wouldUndo ? "It might replace a newer value of its key" : undefined;
}

function targetOf({ targets, partitionCount }: Destination, { index, record: { key } }: Original): Target {
  return targets[
    key && targets.length !== partitionCount ? partitionForKey(key, targets.length) : index % targets.length
  ];
}
