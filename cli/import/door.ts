/** The command's side of ImportRecords. */
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { type Client, OUTAGE_TIMEOUT_MS } from "../../protocol/client/client.ts";
import { acceptedByLeader, Leaders } from "../../protocol/client/leaders.ts";
import { nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted, DiagnosedError } from "../../protocol/client/refusals.ts";
import type { Stretch } from "../../protocol/client/stretch.ts";
import { ErrorCode, type KafkaError } from "../../protocol/errors.ts";
import { importRecordsApi, ONLY_ASKING } from "../../protocol/messages/import_records.ts";
import { NO_BYTES, ZERO_UUID } from "../../protocol/schema.ts";

/** The size of a producer's request, for which a node keeps buffers. A larger batch goes alone. */
const REQUEST_BYTES = 1_000_000;
const QUESTION: Stretch = { offset: ONLY_ASKING, nextOffset: 0, bytes: NO_BYTES };

export interface Destination extends TopicPartition {
  readonly topicId: string;
}

export interface Bounds {
  readonly start: number;
  readonly end: number;
}

export class Door {
  readonly #leaders: Leaders;
  /** Of the node that answered last. */
  #maxBatchBytes = Infinity;

  constructor(private readonly site: Client) {
    this.#leaders = new Leaders(site);
  }

  /** Throws unless the site takes imports, so that nothing is created in one that does not. */
  async knock(topic: string): Promise<void> {
    const node = await this.site.any();
    if (node.versionOf(importRecordsApi) === undefined) {
      throw new DiagnosedError(ErrorCode.UnsupportedVersion, {
        problem: "The broker to copy into is not Rivulet, or is release 0.1.0",
        remedy: "check --bootstrap-server, or upgrade it",
      });
    }
    const answer = await node.call(importRecordsApi, { topic, topicId: ZERO_UUID, partition: 0, offset: ONLY_ASKING });
    if (answer.errorCode === ErrorCode.UnsupportedVersion) accepted(answer);
  }

  /** For partitions that have been added. */
  forgetLeaders(): void {
    this.#leaders.forget();
  }

  /** All that lies between them is committed. */
  async boundsOf(destination: Destination): Promise<Bounds> {
    const { startOffset, endOffset } = await this.site.retry(() => this.#send(destination, QUESTION));
    return { start: startOffset, end: endOffset };
  }

  /** Fails with OffsetOutOfRange if the log does not end where it should, as it may not once an answer has been lost. */
  async store(destination: Destination, stretch: Stretch): Promise<void> {
    let { offset } = stretch;
    const sendRest = async () => {
      const pieces = [...piecesOf(stretch, offset, Math.min(REQUEST_BYTES, this.#maxBatchBytes))];
      const tooLarge = pieces.find(({ bytes }) => bytes.length > this.#maxBatchBytes);
      if (tooLarge === pieces[0]) throw this.#tooLarge(destination, tooLarge);
      const sendable = tooLarge ? pieces.slice(0, pieces.indexOf(tooLarge)) : pieces;
      const outcomes = await Promise.allSettled(sendable.map((piece) => this.#send(destination, piece)));
      for (const [index, outcome] of outcomes.entries()) {
        if (outcome.status === "rejected") throw outcome.reason;
        offset = outcome.value.endOffset;
        // Those behind a piece that was taken in part have been refused.
        if (offset < pieces[index].nextOffset) return;
      }
    };
    while (offset < stretch.nextOffset) await this.site.retry(sendRest, OUTAGE_TIMEOUT_MS);
  }

  #send({ topic, topicId, partition }: Destination, { offset, nextOffset, bytes }: Stretch) {
    return this.#leaders.at({ topic, partition }, async (leader) => {
      const request = { topic, topicId, partition, offset, nextOffset, batches: bytes };
      const answer = acceptedByLeader(await leader.call(importRecordsApi, request), { topic, partition });
      this.#maxBatchBytes = answer.maxBatchBytes;
      return answer;
    });
  }

  #tooLarge(destination: Destination, { offset, bytes }: Stretch): KafkaError {
    return new DiagnosedError(ErrorCode.MessageTooLarge, {
      problem: `The batch at offset ${offset} of ${nameOf(destination)} has ${bytes.length} bytes, ` +
        `but the site takes ${this.#maxBatchBytes}`,
      remedy: "raise its memory.max.bytes and socket.request.max.bytes, and run this again",
    });
  }
}

/** Cuts what the stretch has from `offset` on between its batches. */
function* piecesOf({ bytes, nextOffset }: Stretch, offset: number, maxBytes: number): Generator<Stretch> {
  let [start, end] = [0, 0];
  for (const batch of batchesIn(bytes)) {
    const { baseOffset } = readBatchHeader(batch);
    if (baseOffset < offset) start += batch.length;
    else if (end > start && end - start + batch.length > maxBytes) {
      yield { offset, nextOffset: baseOffset, bytes: bytes.subarray(start, end) };
      [offset, start] = [baseOffset, end];
    }
    end += batch.length;
  }
  yield { offset, nextOffset, bytes: bytes.subarray(start, end) };
}
