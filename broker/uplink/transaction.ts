/** One transaction at the remote: records of several partitions, and how far that takes each of them. */
import { sleep } from "../../host/async.ts";
import { batchesIn, crcOf, readBatchHeader } from "../../protocol/batch.ts";
import type { Client } from "../../protocol/client/client.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { type NewRecord, recordsIn } from "../../protocol/records.ts";
import { hasRecordsAfter, type OffsetBounds } from "../access/router.ts";
import type { TopicState, UplinkCounts } from "../metadata/records.ts";
import { RecordAccumulator, RecoverableRefusal } from "./accumulator.ts";
import type { UplinkContext } from "./context.ts";
import { deadLetterOf, type Original, reasonOf } from "./dead_letter.ts";
import type { DeadLetterQueue } from "./dead_letter_queue.ts";
import type { Destination } from "./destinations.ts";
import { fingerprintOfBatch, type PassedBatch } from "./fingerprints.ts";
import type { Path } from "./path.ts";
import type { Positions } from "./positions.ts";
import type { ProgressTopic } from "./progress_topic.ts";
import type { RefusalTracker } from "./refusal_tracker.ts";
import type { RemoteProducer, Target } from "./remote_producer.ts";
import { countRemoved, type Removals } from "./removals.ts";
import type { Resend } from "./resend.ts";
import { endOfSpan, extendSpan, type Position, type Span } from "./span.ts";
import type { Throttle } from "./throttle.ts";
import type { TimestampRange, Timestamps } from "./timestamps.ts";
import { Turns } from "../base/turns.ts";

/** The remote's `read_committed` readers wait for as long as a transaction is open. */
const MAX_SENDING_MS = 2000;
const READ_BYTES = 512 * 1024;
/** Why a record is a dead letter, if it would reach a compacted topic after later ones. */
const MAY_BE_OUTDATED = "It might replace a newer value of its key";

/** A partition with something to forward. */
export interface Source {
  readonly topic: TopicState;
  readonly bounds: OffsetBounds;
  /** By the name of the local topic. With none, it only passes over what is not to be sent. */
  readonly destinations: ReadonlyMap<string, Destination>;
  /** Set for the dead letters, which go where their records would have. */
  readonly resend?: Resend;
  readonly endedSpans: Span[];
  readonly passedBatches: PassedBatch[];
  position: Position;
  hasSent?: boolean;
}

/** These outlast the session. */
export interface TransactionParts {
  readonly progressTopic: ProgressTopic;
  readonly positions: Positions;
  readonly removals: Removals;
  readonly deadLetterQueue: DeadLetterQueue;
  readonly refusalTracker: RefusalTracker;
  readonly timestamps: Timestamps;
  readonly throttle: Throttle;
}

/** One session's connection to the remote. */
export interface Remote {
  readonly client: Client;
  readonly producer: RemoteProducer;
  readonly path: Path;
}

export class UplinkTransaction {
  readonly counts: { -readonly [Name in keyof UplinkCounts]: number } = { forwarded: 0, deadLetters: 0, skipped: 0 };
  /** For the log, once it is committed. */
  readonly warnings: string[] = [];
  readonly #accumulator: RecordAccumulator;
  readonly #deadlineMs: number;
  readonly #ranges = new Map<Destination, TimestampRange>();
  readonly #turns: Turns;
  #hasMoved = false;

  constructor(
    private readonly context: Pick<UplinkContext, "host" | "memory" | "router">,
    private readonly parts: TransactionParts,
    private readonly remote: Remote,
    private readonly maxBytes: number,
  ) {
    const { refusalTracker, timestamps, throttle } = parts;
    const share = context.memory.shares.background;
    this.#accumulator = new RecordAccumulator(remote.producer, refusalTracker, timestamps, throttle, share);
    this.#turns = new Turns(context.host.clock);
    this.#deadlineMs = context.host.clock.monotonicMs() + MAX_SENDING_MS;
  }

  /** The size of its records so far, before compression. */
  get bytes(): number {
    return this.#accumulator.bytes;
  }

  /**
   * Sends records of each source in turn, and moves its position on, until all are empty or the transaction is full.
   * Resolves once the remote has acknowledged them all.
   */
  async send(sources: readonly Source[]): Promise<void> {
    const queue = [...sources];
    for (let source; !this.#isFull && (source = queue.shift());) {
      const bytesBefore = this.#accumulator.bytes;
      if (await this.#take(source) && hasRecordsAfter(source.position, source.bounds)) queue.push(source);
      // Records that are aborted, or have been at the remote, never lead to the pause in `#makeRoom`.
      if (this.#accumulator.bytes === bytesBefore) await this.#turns.giveWay();
    }
    await this.#accumulator.drain();
  }

  /** The deadline counts only once a source has moved, since a slow start could otherwise keep every transaction empty. */
  get #isFull(): boolean {
    const { clock } = this.context.host;
    const { throttle } = this.parts;
    const isLate = clock.monotonicMs() + throttle.delayMs >= this.#deadlineMs;
    return this.#accumulator.bytes >= this.maxBytes || (isLate && this.#hasMoved);
  }

  /** Returns false if the transaction is full instead. */
  async #makeRoom(): Promise<boolean> {
    const { clock } = this.context.host;
    const { throttle } = this.parts;
    await this.#accumulator.flush();
    if (this.#isFull) return false;
    await (throttle.delayMs > 0 ? sleep(clock, throttle.delayMs, this.remote.client.closed) : this.#turns.giveWay());
    return true;
  }

  /** Returns whether the source got further, and may go on. */
  async #take(source: Source): Promise<boolean> {
    const { router } = this.context;
    const { refusalTracker, positions, progressTopic, removals } = this.parts;
    const { topic, bounds, position: before, position: { topicId, index } } = source;
    const offset = Math.max(before.offset, bounds.startOffset);
    const leaderEpoch = offset === before.offset ? before.leaderEpoch : undefined;
    // What has been read may be sent, even if it is removed before the read returns.
    positions.expect({ topicId, index, offset: Infinity });
    const read = await router.read({ topicId, index, offset, leaderEpoch, maxBytes: READ_BYTES }).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      refusalTracker.backOff(topicId, error);
    });
    positions.expect({ topicId, index, offset: read?.nextOffset ?? before.offset });
    if (!read) return false;
    // Under a new leader, the position has to be found anew before any more is sent.
    if (read.nextOffset < offset) positions.invalidate(before);
    if (!positions.isChecked(before, progressTopic.progress!)) return false;

    if (before.offset < offset) {
      await removals.report(topic, before, bounds);
      if (!source.resend) this.counts.skipped += countRemoved(topic.partitions[index], before.offset, bounds);
      this.warnings.push(
        `Offsets ${before.offset} to ${offset - 1} of ${topic.name}-${index} were removed before they were forwarded`,
      );
      source.position = { ...before, offset, followsRemoval: true };
    }
    const deadLetters: NewRecord[] = [];
    const isStopped = await this.#pack(source, read.bytes, deadLetters);
    if (!isStopped) source.position = { ...source.position, offset: read.nextOffset, leaderEpoch: read.leaderEpoch };
    await this.#storeDeadLetters(source, deadLetters);
    this.#hasMoved ||= source.position.offset !== before.offset;
    return !isStopped && source.position.offset !== before.offset;
  }

  /** Moves the source past the batches. Returns true if it stopped short, as the transaction takes no more of it. */
  async #pack(source: Source, bytes: Uint8Array, deadLetters: NewRecord[]): Promise<boolean> {
    const accumulator = this.#accumulator;
    const { path } = this.remote;
    const { refusalTracker, deadLetterQueue, positions } = this.parts;
    const { topic, position, destinations, resend } = source;
    const holeEndOffset = positions.holeEndOffsetOf(position);
    const endOffset = Math.min(resend?.endOffset ?? Infinity, holeEndOffset ?? Infinity);
    const rejections = refusalTracker.rejectionsIn(position);
    const lastRejectedOffset = refusalTracker.lastRejectedOffset(position);
    const maxBatchBytes = refusalTracker.batchBytesFor(topic.id);
    const hasUnsettledDeadLetters = deadLetterQueue.hasUnsettledIn(topic.id);
    for (const batch of batchesIn(bytes)) {
      let refusedOffset: number | undefined;
      const stopAt = (offset: number) => (this.#pass(source, batch, refusedOffset, offset), true);
      for (const record of recordsIn(batch)) {
        const { offset } = record;
        if (offset < position.offset) continue;
        if (offset >= endOffset) return stopAt(offset);
        const original = resend ? resend.open(record) : { topicName: topic.name, index: position.index, record };
        const headers = original && path.extend(original.record.headers);
        if (!headers) continue;
        if (!resend && destinations.size === 0) return stopAt(offset);
        source.hasSent = true;
        const destination = destinations.get(original.topicName);
        const objection = resend
          ? reasonNotToResend(resend, original, destination)
          : holeEndOffset !== undefined && destination?.isCompacted
          ? MAY_BE_OUTDATED
          : undefined;
        const rejection = objection ?? rejections?.get(offset);
        const isStored = hasUnsettledDeadLetters && deadLetterQueue.contains(original);
        if (isStored || rejection !== undefined) {
          if (!isStored) deadLetters.push(deadLetterOf(original, rejection!));
          if (!resend) {
            this.counts.deadLetters++;
            refusedOffset = offset;
          }
        } else {
          const { key, value, timestamp } = record;
          const sent = this.#rangeOf(destination!).admit({ key, value, timestamp, headers });
          const sentRecord = { source: position, offset, isRestamped: sent.timestamp !== timestamp };
          while (!accumulator.add(targetOf(destination!, original), sent, sentRecord, maxBatchBytes)) {
            if (!await this.#makeRoom()) return stopAt(offset);
          }
          this.#hasMoved = true;
          this.counts.forwarded++;
        }
        // Stop after the last rejected record. A later one may be refused too, which would abort this transaction again.
        if (offset === lastRejectedOffset || accumulator.bytes >= this.maxBytes) return stopAt(offset + 1);
      }
      this.#pass(source, batch, refusedOffset);
    }
    return false;
  }

  /** Moves the source past a batch, or past its records below `offset`. */
  #pass(source: Source, batch: Uint8Array, refusedOffset: number | undefined, offset?: number): void {
    const { random } = this.context.host;
    const { baseOffset, nextOffset, leaderEpoch, recordCount, maxTimestamp } = readBatchHeader(batch);
    const { position, position: { span: last, followsRemoval } } = source;
    const startOffset = Math.max(position.offset, baseOffset);
    const endOffset = offset ?? nextOffset;
    const epochId = source.topic.partitions[position.index].epochIds?.[leaderEpoch];
    const crc = crcOf(batch);
    const records = { leaderEpoch, epochId, startOffset, followsRemoval, endOffset, crc, maxTimestamp, refusedOffset };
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
    source.position = {
      ...position,
      offset: endOffset,
      leaderEpoch,
      span,
      followsRemoval: span === last ? followsRemoval : undefined,
    };
  }

  #rangeOf(destination: Destination): TimestampRange {
    const { targets: [{ topic }], limits } = destination;
    return this.#ranges.get(destination) ??
      this.#ranges.getOrInsert(destination, this.parts.timestamps.rangeFor(topic.name, limits));
  }

  async #storeDeadLetters({ topic, position }: Source, deadLetters: readonly NewRecord[]): Promise<void> {
    if (deadLetters.length === 0) return;
    const { deadLetterQueue, refusalTracker } = this.parts;
    await deadLetterQueue.write(deadLetters).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      const cause = new RecoverableRefusal(error.code, `Cannot store a dead letter: ${error.message}`);
      refusalTracker.backOff(topic.id, cause);
      throw cause;
    });
    this.warnings.push(
      `${deadLetters.length} record(s) of ${topic.name}-${position.index} are in ${deadLetterQueue.topic?.name}, ` +
        `refused by the remote: ${quote(reasonOf(deadLetters[0]))}`,
    );
  }
}

/** Why a dead letter must stay one, whatever the remote would say. */
function reasonNotToResend(
  { latestValues }: Resend,
  original: Original,
  destination?: Destination,
): string | undefined {
  if (!destination) return "Its topic does not match uplink.topics";
  const wouldUndo = destination.isCompacted && latestValues.mayBeOutdated(original);
  return wouldUndo ? MAY_BE_OUTDATED : undefined;
}

function targetOf({ targets, partitionCount }: Destination, { index, record: { key } }: Original): Target {
  return targets[
    key && targets.length !== partitionCount ? partitionForKey(key, targets.length) : index % targets.length
  ];
}
