/**
 * The sender's side of a request with an idempotency key. It sends its records as if it were the first attempt, and when
 * a leader answers with what is stored, checks by the fingerprint that this is the same request, and goes on from there.
 * No attempt depends on how an earlier one was cut into batches, or on the timestamps that the broker gave it.
 */
import type { Hash } from "node:crypto";
import { crc32c } from "../../protocol/crc32c.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import {
  fingerprintAt,
  type KeyHash,
  keyHashAt,
  spreadFingerprint,
  spreadGrowth,
  stampMark,
} from "../../protocol/keyed_batch.ts";
import { encodeBatch, type NewRecord } from "../../protocol/records.ts";
import type { Host } from "../../host/mod.ts";
import type { Metadata } from "../cluster/metadata.ts";
import { requireVersion } from "../metadata/image.ts";
import type { Progress } from "./key_search.ts";
import type { KeyedResult, KeyedWrites } from "./keyed_writes.ts";
import { failureOf, type Room, splitToFit, type TopicWriter, type Written } from "./topic_writer.ts";

const NEWLINE = 0x0a;

/** Loaded on first use, since a broker without keyed requests may never need it. */
const crypto = () => process.getBuiltinModule("node:crypto");

interface Dependencies {
  readonly host: Pick<Host, "countGarbage">;
  readonly metadata: Metadata;
  readonly keyedWrites: KeyedWrites;
}

export class KeyReusedError extends KafkaError {
  constructor() {
    super(
      ErrorCode.InvalidRecord,
      "This Idempotency-Key has been used on this topic with another body, path or query; give each request its own key",
    );
  }
}

/** One user's key for one topic. */
export class RequestKey {
  readonly #name: string;
  readonly #hash: KeyHash;

  constructor(
    private readonly dependencies: Dependencies,
    readonly writer: TopicWriter,
    principal: string,
    key: string,
  ) {
    requireVersion(dependencies.metadata.image, 2, "An Idempotency-Key");
    this.#name = JSON.stringify([principal, key]);
    this.#hash = keyHashAt(crypto().hash("sha256", this.#name, "buffer"), 0);
  }

  /** It takes in the key too, so two keys with one hash are told apart even if they come with the same records. */
  beginFingerprint(parameters: readonly unknown[]): Hash {
    return crypto().createHash("sha256").update(this.#name + JSON.stringify(parameters));
  }

  /** Every attempt must choose alike, so records without a key of their own go where the request's key leads. */
  partitionFor(record: Pick<NewRecord, "key">, wanted?: number | null, count = this.writer.partitionCount): number {
    return this.writer.partitionFor(record, wanted ?? (record.key ? undefined : this.#hash[0] % count), count);
  }

  /** For a request without records, which differs from any that has used the key. */
  async refuseIfUsed(): Promise<void> {
    const { dependencies: { keyedWrites }, writer } = this;
    if (writer.isOpen && await keyedWrites.isUsed(writer.topicId, this.#hash)) throw new KeyReusedError();
  }

  send(
    index: number,
    records: readonly NewRecord[],
    { after, ...mark }: { after?: number; isSpread: boolean; fingerprint: number; isLast: boolean },
  ): Promise<KeyedResult> {
    const bytes = encodeBatch(records);
    stampMark(bytes, { ...mark, key: this.#hash, isFirst: after === undefined });
    this.dependencies.host.countGarbage(3 * bytes.length);
    return this.dependencies.keyedWrites.write({ topicId: this.writer.topicId, index, bytes, after });
  }
}

/** A request of any length for one partition, whose records differ only in their values. Each fingerprint covers all so far. */
export class KeyedStream {
  /** What is known to be stored of this request. */
  stored?: Omit<Progress, "partitionCount" | "isSpread">;
  /** What is stored under the key, if this request has yet to get as far, and so cannot compare itself with it. */
  #ahead?: Progress;
  #hash: Hash;
  #hashedCount = 0;

  constructor(private readonly key: RequestKey, parameters: readonly unknown[], private readonly wanted?: number) {
    this.#hash = key.beginFingerprint(parameters);
  }

  /** Takes the next records. As `TopicWriter.write`, but the outcome so far is in `stored`. */
  async write(records: readonly NewRecord[], endsRequest: boolean, room?: Room): Promise<Omit<Written, "offsets">> {
    const { key, key: { writer } } = this;
    let sentCount = 0;
    try {
      const index = (this.#ahead ?? this.stored)?.index ?? key.partitionFor(records[0], this.wanted);
      using _held = await writer.hold(index, records, room);
      while ((records = this.#passStored(records)).length > 0) {
        if (this.stored?.isComplete) throw new KeyReusedError();
        const [batch] = splitToFit(records, writer.maxBatchBytes);
        sentCount = batch.length;
        if (await this.#send(index, batch, endsRequest && batch.length === records.length)) {
          records = records.slice(batch.length);
        }
      }
      if (endsRequest && (this.#ahead || !this.stored?.isComplete)) throw new KeyReusedError();
      return { unconfirmedCount: 0 };
    } catch (error) {
      return failureOf(error, sentCount);
    }
  }

  /** Is called once the request has ended without a failure. */
  async end(): Promise<void> {
    if (!this.stored) await this.key.refuseIfUsed();
  }

  /** Returns whether the batch was stored now. */
  async #send(firstIndex: number, batch: readonly NewRecord[], isLast: boolean): Promise<boolean> {
    const { index = firstIndex, nextOffset: after, offset } = this.stored ?? {};
    const hash = this.#hash.copy().update(joinedValues(batch));
    const fingerprint = fingerprintAt((isLast ? hash : hash.copy()).digest(), 0);
    const result = await this.key.send(index, batch, { after, isSpread: false, fingerprint, isLast });
    if ("found" in result) {
      if (result.found.count <= this.#hashedCount) throw lostMeanwhile();
      this.#ahead = result.found;
      return false;
    }
    const { baseOffset } = result;
    const nextOffset = baseOffset + batch.length;
    const count = this.#hashedCount += batch.length;
    this.#hash = hash;
    this.stored = { index, count, offset: offset ?? baseOffset, nextOffset, fingerprint, isComplete: isLast };
    return true;
  }

  /** Returns the records that no other attempt is known to have stored. */
  #passStored(records: readonly NewRecord[]): readonly NewRecord[] {
    const ahead = this.#ahead;
    if (!ahead) return records;
    const passed = records.slice(0, ahead.count - this.#hashedCount);
    this.#hash.update(joinedValues(passed));
    this.#hashedCount += passed.length;
    if (this.#hashedCount === ahead.count) {
      if (fingerprintAt(this.#hash.copy().digest(), 0) !== ahead.fingerprint) throw new KeyReusedError();
      [this.stored, this.#ahead] = [ahead, undefined];
    }
    return records.slice(passed.length);
  }
}

/**
 * A request that is at hand as a whole, and may be for several partitions. Its fingerprint includes the number of
 * partitions over which it was spread. So after the topic has grown, a repeat can work that number out, and spread alike.
 */
export class KeyedEnvelope {
  partitionCount: number;
  readonly #hash: number;
  readonly #hasTwins: boolean;

  /** `wanted` has the partition that each record names, if it does. */
  constructor(
    private readonly key: RequestKey,
    parameters: readonly unknown[],
    body: Uint8Array,
    records: readonly NewRecord[],
    wanted: readonly (number | undefined)[],
  ) {
    this.#hash = fingerprintAt(key.beginFingerprint(parameters).update(body).digest(), 0);
    this.#hasTwins = hasTwins(records, wanted);
    // If every record names its partition, the topic's growth changes nothing, and so must not change the fingerprint.
    const neededCount = wanted.reduce<number>((count, index = Infinity) => Math.max(count, index + 1), 1);
    this.partitionCount = Math.min(neededCount, key.writer.partitionCount);
  }

  get #fingerprint(): number {
    return spreadFingerprint(this.#hash, this.#hasTwins, this.partitionCount);
  }

  partitionFor(record: Pick<NewRecord, "key">, wanted?: number | null): number {
    return this.key.partitionFor(record, wanted, this.partitionCount);
  }

  /** As `TopicWriter.write`. If `partitionCount` changes meanwhile, nothing was stored, and all must be spread anew. */
  async write(index: number, records: readonly NewRecord[], room?: Room): Promise<Written> {
    const { key, key: { writer } } = this;
    const fingerprint = this.#fingerprint;
    let offsets: number[] = [];
    let sentCount = 0;
    try {
      using _held = await writer.hold(index, records, room);
      while (offsets.length < records.length) {
        const [batch] = splitToFit(records.slice(offsets.length), writer.maxBatchBytes);
        sentCount = batch.length;
        const after = offsets.length > 0 ? offsets.at(-1)! + 1 : undefined;
        const isLast = offsets.length + batch.length === records.length;
        const result = await key.send(index, batch, { after, isSpread: true, fingerprint, isLast });
        if (!("found" in result)) offsets = offsets.concat(offsetsFrom(result.baseOffset, batch.length));
        else if (result.found.fingerprint !== fingerprint) throw this.#adoptSpreadOf(result.found);
        else offsets = result.batches.flatMap((it) => offsetsFrom(it.baseOffset, it.nextOffset - it.baseOffset));
      }
      return { offsets, unconfirmedCount: 0 };
    } catch (error) {
      return { offsets, ...failureOf(error, sentCount) };
    }
  }

  /** Returns why this write stores nothing. */
  #adoptSpreadOf(found: Progress): KafkaError {
    const count = this.partitionCount + spreadGrowth(this.#fingerprint, found.fingerprint);
    if (count < 1 || count > found.partitionCount) return new KeyReusedError();
    if (count <= this.key.writer.partitionCount) this.partitionCount = count;
    return new KafkaError(ErrorCode.LeaderNotAvailable, "The topic has just gained partitions; try again");
  }
}

/** It may take records for alike that are not, which only makes a merge of two histories more careful. */
function hasTwins(records: readonly NewRecord[], wanted: readonly (number | undefined)[]): boolean {
  if (wanted.every((index) => index === wanted[0])) return false;
  const wantedByContent = new Map<number, number | undefined>();
  return records.some(({ key, value }, at) => {
    const content = (key ? crc32c(key) : 0) * 2 ** 20 + (value ? crc32c(value) : 0);
    return wantedByContent.getOrInsert(content, wanted[at]) !== wanted[at];
  });
}

function lostMeanwhile(): KafkaError {
  return new KafkaError(ErrorCode.LeaderNotAvailable, "The partition has lost records of this request; try again");
}

function offsetsFrom(offset: number, count: number): number[] {
  return Array.from({ length: count }, (_, i) => offset + i);
}

/** Each is ended by a newline, which only the value of a request's sole record can hold. */
function joinedValues(records: readonly NewRecord[]): Uint8Array {
  const bytes = new Uint8Array(records.reduce((sum, { value }) => sum + (value?.length ?? 0) + 1, 0));
  let at = 0;
  for (const { value } of records) {
    if (value) bytes.set(value, at);
    at += value?.length ?? 0;
    bytes[at++] = NEWLINE;
  }
  return bytes;
}
