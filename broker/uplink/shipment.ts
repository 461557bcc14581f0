/** One transaction at the remote: records of several partitions, and how far that takes each of them. */
import { sleep } from "../../host/async.ts";
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { recordsIn, type StoredRecord } from "../../protocol/records.ts";
import type { TopicState, UplinkCounts } from "../metadata/records.ts";
import { type Extent, hasNews } from "../replication/router.ts";
import { bury } from "./dead_letters.ts";
import { Outbox, Setback } from "./outbox.ts";
import type { Position } from "./progress.ts";
import type { Target } from "./remote_producer.ts";
import type { Session } from "./session.ts";
import type { Verdict } from "./setbacks.ts";

/** The remote's `read_committed` readers wait for as long as a transaction is open. */
const LOADING_MS = 2000;
const READ_BYTES = 512 * 1024;

/** A partition with something to forward. */
export interface Source {
  readonly topic: TopicState;
  readonly extent: Extent;
  /**
   * The one remote partition that takes all its records, or all those among which its keys are spread. With none, it only
   * passes over what is not to be sent.
   */
  readonly targets: readonly Target[];
  position: Position;
  hasSent?: boolean;
}

/** A record on its way to the dead-letter topic. */
interface Letter {
  readonly record: StoredRecord;
  readonly verdict: Verdict;
}

export class Shipment {
  readonly counts: { -readonly [Name in keyof UplinkCounts]: number } = { forwarded: 0, deadLetters: 0, skipped: 0 };
  /** For the log, once it is committed. */
  readonly warnings: string[] = [];
  readonly outbox: Outbox;
  readonly #deadlineMs: number;
  #hasMoved = false;

  constructor(private readonly session: Session, private readonly quotaBytes: number) {
    const { producer, sender: { setbacks, throttle, services: { host: { clock } } } } = session;
    this.outbox = new Outbox(producer, setbacks, throttle);
    this.#deadlineMs = clock.monotonicMs() + LOADING_MS;
  }

  /** Takes from each source in turn, and moves its position on, until all are empty or the shipment is full. */
  async load(sources: readonly Source[]): Promise<void> {
    const { clock } = this.session.sender.services.host;
    const queue = [...sources];
    for (let source; !this.#isFull && (source = queue.shift());) {
      const bytesBefore = this.outbox.bytes;
      if (await this.#take(source) && hasNews(source.position, source.extent)) queue.push(source);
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
    const { setbacks, services: { router } } = this.session.sender;
    const { topic, extent: { startOffset }, position: before, position: { topicId, index } } = source;
    const name = `${topic.name}-${index}`;
    if (before.offset < startOffset) {
      this.counts.skipped += startOffset - before.offset;
      this.warnings.push(
        `Offsets ${before.offset} to ${startOffset - 1} of ${name} were removed before they were forwarded`,
      );
      source.position = { topicId, index, offset: startOffset };
    }

    const read = await router.read({ ...source.position, maxBytes: READ_BYTES }).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      setbacks.holdUp(topicId, error);
    });
    if (!read) return false;
    if (read.nextOffset < source.position.offset) {
      this.warnings.push(
        `${name} has lost records that were forwarded, and is forwarded on from offset ${read.nextOffset}`,
      );
    }
    const letters: Letter[] = [];
    const stop = await this.#pack(source, read.bytes, letters);
    source.position = { topicId, index, ...stop ?? { offset: read.nextOffset, leaderEpoch: read.leaderEpoch } };
    await this.#bury(source, name, letters);
    this.#hasMoved ||= source.position.offset !== before.offset;
    return !stop && source.position.offset !== before.offset;
  }

  /** Returns where it stopped, if the shipment takes no more of this source. */
  async #pack(
    source: Source,
    bytes: Uint8Array,
    letters: Letter[],
  ): Promise<Pick<Position, "offset" | "leaderEpoch"> | undefined> {
    const { outbox, session: { path, sender: { setbacks } } } = this;
    const { position, targets } = source;
    const verdicts = setbacks.verdictsIn(position);
    const lastVerdict = setbacks.lastVerdictIn(position);
    const maxBatchBytes = setbacks.batchBytesFor(position.topicId);
    for (const batch of batchesIn(bytes)) {
      const stopAt = (offset: number) => ({ offset, leaderEpoch: readBatchHeader(batch).leaderEpoch });
      for (const record of recordsIn(batch)) {
        const { offset, key, value, timestamp } = record;
        const headers = offset >= position.offset && path.extend(record.headers);
        const verdict = verdicts?.get(offset);
        if (!headers) continue;
        if (targets.length === 0) return stopAt(offset);
        source.hasSent = true;
        if (verdict) letters.push({ record, verdict });
        else {
          const target =
            targets[key && targets.length > 1 ? partitionForKey(key, targets.length) : position.index % targets.length];
          while (!outbox.add(target, { key, value, timestamp, headers }, { source: position, offset }, maxBatchBytes)) {
            if (!await this.#makeRoom()) return stopAt(offset);
          }
          this.#hasMoved = true;
          this.counts.forwarded++;
        }
        // Records past the last verdict may be refused in their turn, and so might every attempt that took them along.
        if (offset === lastVerdict || outbox.bytes >= this.quotaBytes) return stopAt(offset + 1);
      }
    }
  }

  async #bury(
    { topic }: Source,
    name: string,
    letters: readonly Letter[],
  ): Promise<void> {
    if (letters.length === 0) return;
    const { services, setbacks } = this.session.sender;
    const fresh = letters.filter(({ verdict }) => !verdict.isBuried);
    await bury(services, name, fresh.map(({ record, verdict: { reason } }) => ({ record, reason }))).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      const cause = new Setback(error.code, `Cannot store a dead letter: ${error.message}`);
      setbacks.holdUp(topic.id, cause);
      throw cause;
    });
    for (const { verdict } of fresh) verdict.isBuried = true;
    this.counts.deadLetters += letters.length;
    const deadLetterTopic = services.config.settings["uplink.dead.letter.topic"];
    this.warnings.push(
      `${letters.length} record(s) of ${name} are in ${deadLetterTopic}, refused by the remote: ` +
        quote(letters[0].verdict.reason),
    );
  }
}
