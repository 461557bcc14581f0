/** For curl: the body is the record, or each of its lines is. */
import * as z from "zod";
import { type NewRecord, type RecordHeader } from "../../../protocol/records.ts";
import { findTopic } from "../../access/find_topic.ts";
import type { WaitingWrites } from "../../base/waiting_writes.ts";
import { HttpCode, HttpError, toHttpError, writeErrorOf } from "../errors.ts";
import { essenceOf, isLinesType, jsonFaultIn, jsonReply, toBytes } from "../formats.ts";
import { readBody, readChunks } from "../body.ts";
import { requestKeyOf } from "../idempotency_key.ts";
import { LineSplitter } from "../lines.ts";
import { paced, refuseIfOverQuota } from "../quotas.ts";
import { type Context, type Route, route, wholeNumber } from "../route.ts";
import { KeyedStream } from "../../access/keyed_request.ts";
import { heldBytesOf, type Room, TopicWriter, type Written } from "../../access/topic_writer.ts";

/** Reading stops while lines that take this much memory wait for the write before them. */
const MAX_WAITING_BYTES = 1024 * 1024;
const IF_TOO_LARGE = "raise the topic's max.message.bytes, or send one record to a line as application/x-ndjson";

type Input = {
  topic: string;
  key?: string;
  partition?: number;
  header?: string | string[];
  timestamp?: number;
  tombstone?: boolean;
  create?: boolean;
};

/** What has become of a request's records. They are always stored from the first, and in order. */
interface Outcome {
  partition: number | null;
  offset: number | null;
  last_offset: number | null;
  stored: number;
  unconfirmed?: number;
}

export function rawProduceRoute(): Route {
  const header = z.string().regex(/^[^:]+:/, "expected name:value");
  return route({
    method: "POST",
    path: "/topics/{topic}/records",
    summary: "Store the body as one record, or each line of NDJSON as one",
    input: z.strictObject({
      topic: z.string(),
      key: z.string().optional(),
      partition: wholeNumber().optional(),
      header: z.union([header, z.array(header)]).optional().describe("name:value; may be repeated"),
      timestamp: wholeNumber().pipe(z.int()).optional().describe("Milliseconds since 1970"),
      tombstone: z.stringbool().optional().describe("Stores a null value"),
      create: z.stringbool().optional().describe("false refuses a topic that does not exist"),
    }),
    reads: { "*/*": null, "application/x-ndjson": null },
    takesKey: true,
    needs: ({ topic }) => [["Write", "topic", topic]],
    handle: produce,
  });
}

async function produce(context: Context<Input>): Promise<Response> {
  const { services, access, account, input, request } = context;
  const type = essenceOf(request.headers.get("content-type") ?? "");
  if (type.startsWith("application/vnd.kafka.")) {
    throw new HttpError(
      HttpCode.UnsupportedMediaType,
      "This route would store the envelope itself; send it to the path without /records",
    );
  }
  if (type === "multipart/form-data") {
    throw new HttpError(
      HttpCode.UnsupportedMediaType,
      "A form is no record; with curl, use --data-binary @FILE, not -F",
    );
  }
  if (input.create === false) findTopic(services, input.topic);
  const writer = new TopicWriter(services, access, input.topic);
  refuseIfOverQuota(account, "producer_byte_rate");
  const write = new RawWrite(context, writer);
  try {
    if (isLinesType(type) && !input.tombstone) {
      await storeLines(
        paced(readChunks(request, services.requestMemory), context),
        writer.maxBatchBytes,
        write,
        services.requestMemory.waitingWrites,
      );
      await write.endLines();
    } else {
      using body = await readBody(
        request,
        { maxBytes: writer.maxBatchBytes, remedy: IF_TOO_LARGE, copies: 2 },
        services.requestMemory,
      );
      account.charge("producer_byte_rate", body.bytes.length);
      if (input.tombstone && body.bytes.length > 0) {
        throw new HttpError(HttpCode.BadRequest, "A tombstone has no value; send no body");
      }
      await write.store([write.recordOf(input.tombstone ? null : body.bytes)], true, body.roomFor(1));
    }
    return jsonReply(write.outcome);
  } catch (cause) {
    const error = toHttpError(cause);
    return jsonReply({ ...error.toJSON(), ...write.outcome }, error.status);
  }
}

/** The records of one request, which share all but their values. */
class RawWrite {
  readonly outcome: Outcome = { partition: null, offset: null, last_offset: null, stored: 0 };
  readonly #key: Uint8Array | null;
  readonly #headers?: RecordHeader[];
  readonly #keyed?: KeyedStream;

  constructor(private readonly context: Context<Input>, private readonly writer: TopicWriter) {
    const { key, header, partition, timestamp, tombstone = false } = context.input;
    this.#key = toBytes("text", key);
    if (header) this.#headers = [header].flat().map(parseHeader);
    const requestKey = requestKeyOf(context, writer);
    this.#keyed = requestKey && new KeyedStream(requestKey, [key, header, partition, timestamp, tombstone], partition);
  }

  /** With a key, the last batch must say that it is the last. So a line waits until it is known whether another follows. */
  get linesHeldBack(): number {
    return this.#keyed ? 1 : 0;
  }

  /** For the records that have just arrived. */
  timestampNow(): number {
    return this.context.input.timestamp ?? this.context.services.host.clock.wallMs();
  }

  recordOf(value: Uint8Array | null, timestamp = this.timestampNow(), line?: number): NewRecord {
    const { input } = this.context;
    const record = { key: this.#key, value, headers: this.#headers, timestamp };
    this.writer.check(record, input.partition, () => line ? `Line ${line}` : "The record");
    return record;
  }

  async store(records: readonly NewRecord[], endsRequest: boolean, room?: Room): Promise<void> {
    const { context: { access, input }, writer, outcome } = this;
    access.require("Write", "topic", input.topic); // A stream can outlast a permission.
    if (!writer.isOpen) await writer.open(records, room);
    const written =
      await (this.#keyed ? this.#writeKeyed(this.#keyed, records, endsRequest, room) : this.#write(records, room));
    if (written.unconfirmedCount > 0) outcome.unconfirmed = written.unconfirmedCount;
    if (written.error) throw writeErrorOf(written);
  }

  /** There may have been none, and then nothing has looked at the key. */
  async endLines(): Promise<void> {
    await this.#keyed?.end();
  }

  async #write(records: readonly NewRecord[], room?: Room): Promise<Written> {
    const { context: { input }, writer, outcome } = this;
    outcome.partition ??= writer.partitionFor(records[0], input.partition);
    const written = await writer.write(outcome.partition, records, room);
    const { offsets } = written;
    outcome.offset ??= offsets[0] ?? null;
    outcome.last_offset = offsets.at(-1) ?? outcome.last_offset;
    outcome.stored += offsets.length;
    return written;
  }

  async #writeKeyed(keyed: KeyedStream, ...args: Parameters<KeyedStream["write"]>): Promise<Omit<Written, "offsets">> {
    const written = await keyed.write(...args);
    if (!keyed.stored) return written;
    const { index: partition, offset, nextOffset, count: stored } = keyed.stored;
    Object.assign(this.outcome, { partition, offset, last_offset: nextOffset - 1, stored });
    return written;
  }
}

function parseHeader(text: string): RecordHeader {
  const at = text.indexOf(":");
  return { key: toBytes("text", text.slice(0, at))!, value: toBytes("text", text.slice(at + 1)) };
}

/** Reads on while the last lines are being stored. All lines before a bad one are stored, and none after it. */
async function storeLines(
  chunks: AsyncIterable<Uint8Array>,
  maxLineBytes: number,
  write: RawWrite,
  waitingWrites: WaitingWrites,
): Promise<void> {
  const splitter = new LineSplitter(maxLineBytes);
  const waiting: NewRecord[] = [];
  let waitingBytes = 0;
  /** The room of the lines that have been read ahead. */
  const readAhead: Disposable[] = [];
  let storing = Promise.resolve();
  let isFailed = false;
  let lines: "continue" | "ended" | "refused" = "continue";
  const take = (chunk?: Uint8Array): void => {
    try {
      const timestamp = write.timestampNow();
      splitter.split(chunk, (bytes, number) => {
        const fault = jsonFaultIn(bytes);
        if (fault) {
          throw new HttpError(
            HttpCode.BadRequest,
            `Line ${number} is not JSON in UTF-8 (${fault}); the lines before it are stored` +
              (number === 1 ? ". With curl, send a file by --data-binary, since -d joins its lines" : ""),
          );
        }
        const record = write.recordOf(bytes, timestamp, number);
        waiting.push(record);
        waitingBytes += heldBytesOf(record);
      });
      if (!chunk) lines = "ended";
    } catch (error) {
      lines = "refused";
      throw error;
    } finally {
      storing = storing.then(() => {
        waitingBytes = 0;
        const held = readAhead.splice(0);
        const giveBack = () => held.splice(0).forEach((room) => room[Symbol.dispose]());
        const records = waiting.splice(0, waiting.length - (lines === "continue" ? write.linesHeldBack : 0));
        if (records.length === 0) return giveBack();
        return write.store(records, lines === "ended", { isBorrowed: false, giveBack }).finally(giveBack);
      });
      storing.catch(() => isFailed = true);
    }
  };

  try {
    for await (const chunk of chunks) {
      const bytesBefore = waitingBytes;
      take(chunk);
      if (waitingBytes === bytesBefore && !isFailed) continue;
      const room = isFailed || waitingBytes >= MAX_WAITING_BYTES
        ? undefined
        : waitingWrites.tryHold(waitingBytes - bytesBefore);
      if (room) readAhead.push(room);
      else await storing;
    }
    take();
  } finally {
    await storing.finally(() => readAhead.forEach((room) => room[Symbol.dispose]()));
  }
}
