/** A read that goes on page after page in one reply, as server-sent events or as NDJSON. Each record has a cursor. */
import { sleep } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import type { Page } from "../access/page_reader.ts";
import { cursorsAlong, formatCursor } from "./cursor.ts";
import { HttpCode, HttpError, isExpected, toHttpError } from "./errors.ts";
import type { Format } from "./formats.ts";
import { CHUNK_BYTES, Payload } from "./payload.ts";
import { RecordsJson } from "./records_json.ts";
import type { Context } from "./route.ts";
import type { Notices, TopicRead } from "./topic_read.ts";

/** Keeps proxies from closing a quiet stream, and finds out a client that has gone. */
const KEEP_ALIVE_MS = 10_000;
/** Lets records gather between two pages of a stream that has caught up. */
const PAUSE_MS = 5;
/** A stream whose last page was this large is working off a backlog. */
const BACKLOG_BYTES = 4 * CHUNK_BYTES;
const RETRY_MS = 500;
/** Every cursor names every partition, so small records can take far more in a stream than `max_bytes`. */
const MAX_CURSOR_OFFSETS_PER_PAGE = 200_000;

export interface Framing {
  readonly mediaType: string;
  /** Whether it waits for more for ever, and through failures, rather than ending when it has caught up. */
  readonly isEndless: boolean;
  /** How a client goes on. */
  readonly resumeWith: string;
  readonly lineBreak: string;
  readonly beforeRecord: string;
  readonly beforeCursor: string;
  readonly afterCursor: string;
  /** Sent while there is nothing else. */
  readonly keepAlive: string;
  opening(cursor: string): string;
  skipped(counts: Record<number, number>): string;
  /** Under HTTP/1.0 a reply ends with its connection, so nothing else tells a whole stream from one that was cut off. */
  end(cursor: string, notices: Notices): string;
  error(error: HttpError, cursor: string): string;
}

export const EVENTS: Framing = {
  mediaType: "text/event-stream",
  isEndless: true,
  resumeWith: "Last-Event-ID",
  lineBreak: "\ndata: ",
  beforeRecord: "data: {",
  // The id comes last, since some clients note it before the event is whole.
  beforeCursor: "}\nid: ",
  afterCursor: "\n\n",
  keepAlive: ":\n\n",
  opening: (cursor) => `id: ${cursor}\n\n`,
  skipped: (counts) => `event: skipped\ndata: ${JSON.stringify(counts)}\n\n`,
  end: () => ": end\n\n",
  error: (error) => `event: error\ndata: ${JSON.stringify(error)}\n\n`,
};

export const LINES: Framing = {
  mediaType: "application/x-ndjson",
  isEndless: false,
  resumeWith: "the last cursor",
  lineBreak: " ",
  beforeRecord: "{",
  beforeCursor: ',"cursor":"',
  afterCursor: '"}\n',
  // Some parsers refuse an empty line.
  keepAlive: "",
  opening: () => "",
  skipped: (skipped) => `${JSON.stringify({ skipped })}\n`,
  end: (cursor, notices) => `${JSON.stringify({ end: true, cursor, ...notices })}\n`,
  error: (error, cursor) => `${JSON.stringify({ ...error.toJSON(), cursor })}\n`,
};

type StreamContext = Context<{ topic: string; timeout: number; limit?: number }>;

/** The next page is read only once the last has been sent, so a slow client holds one. */
export class RecordStream {
  #recordsLeft: number;
  #hasCaughtUp = false;
  #isBehind = false;
  #isOver = false;
  #hasGone = false;
  /** Past what has been sent. A read that fails may leave its own cursor further on. */
  #cursor: string;

  constructor(
    private readonly context: StreamContext,
    private readonly read: TopicRead,
    private readonly format: Format,
    private readonly framing: Framing,
  ) {
    this.#recordsLeft = context.input.limit ?? Infinity;
    this.#cursor = formatCursor(read.cursor);
  }

  async reply(): Promise<Response> {
    const { context: { services, request }, framing } = this;
    // Before the reply begins, so that a refusal is still a status.
    const first = this.#render(await this.#readPages(0), framing.opening(this.#cursor));
    // The last of these keeps nginx from gathering the stream in its buffers.
    const headers = { "content-type": framing.mediaType, "cache-control": "no-store", "x-accel-buffering": "no" };
    if (request.method === "HEAD") return new Response(null, { headers });
    const body = services.slowReaders.stream(first, {
      next: () => this.#next(),
      cancel: () => {
        this.#hasGone = true;
        this.read.release();
      },
    });
    return new Response(body, { headers });
  }

  async #next(): Promise<Payload | undefined> {
    const { context: { input, services: { host: { clock, logger }, router } }, framing } = this;
    if (!this.#isBehind && !this.#isOver) await sleep(clock, PAUSE_MS, router.closed);
    if (this.#hasGone || this.#isOver) return undefined;
    if (this.#recordsLeft === 0 || this.#hasCaughtUp) {
      return this.#last(framing.end(this.#cursor, this.read.takeNotices()));
    }
    try {
      if (router.closed.aborted) {
        throw new HttpError(HttpCode.Unavailable, `The broker is stopping; ask again with ${framing.resumeWith}`);
      }
      return this.#render(await this.#readPages(framing.isEndless ? KEEP_ALIVE_MS : input.timeout));
    } catch (cause) {
      if (!isExpected(cause)) logBug(logger, "A stream of records", cause);
      const error = toHttpError(cause);
      if (!framing.isEndless || error.code !== HttpCode.Unavailable || router.closed.aborted) {
        return this.#last(framing.error(error, this.#cursor));
      }
      await sleep(clock, RETRY_MS, router.closed);
      return this.#render([]);
    }
  }

  #last(text: string): Payload {
    this.#isOver = true;
    return Payload.ofText(text);
  }

  async #readPages(waitMs: number): Promise<Page[]> {
    const { context: { account, input, services: { metadata, router } }, read, framing } = this;
    const quotaWaitMs = framing.isEndless ? waitMs : KEEP_ALIVE_MS;
    const delayMs = account.delayMs("consumer_byte_rate");
    if (delayMs > 0) await account.wait("consumer_byte_rate", router.closed, quotaWaitMs);
    if (delayMs > quotaWaitMs || this.#hasGone) return [];
    const partitionCount = metadata.image.topicsById.get(read.cursor.topicId)?.partitions.length ?? 1;
    const maxRecords = Math.min(this.#recordsLeft, Math.ceil(MAX_CURSOR_OFFSETS_PER_PAGE / partitionCount));
    const hasGone = () => this.#hasGone;
    if (framing.isEndless) return await read.next(waitMs, hasGone, maxRecords);
    const pages = await read.nextOrEnd(waitMs, hasGone, maxRecords);
    // A node that stops ends a wait early.
    this.#hasCaughtUp = pages.length === 0 && waitMs === input.timeout && !router.closed.aborted;
    return pages;
  }

  #render(pages: readonly Page[], opening = ""): Payload {
    const { context: { account, input }, read, framing } = this;
    const { lineBreak, beforeRecord, beforeCursor, afterCursor } = framing;
    this.#cursor = formatCursor(read.cursor);
    const extraBytes = beforeRecord.length + beforeCursor.length + this.#cursor.length;
    const json = new RecordsJson(pages, this.format, { lineBreak, extraBytes });
    const { out } = json;
    const { skipped } = read.takeNotices();
    out.ascii(opening + (skipped ? framing.skipped(skipped) : ""));

    // The read's cursor is past all of these pages, and a record's must be past only what has been sent.
    const offsets = { ...read.cursor.offsets };
    for (const { index, records, offset } of pages) offsets[index] = records.at(0)?.offset ?? offset;
    const recordsBefore = out.length;
    for (const { index, records, offset } of pages) {
      const cursorAt = cursorsAlong({ ...read.cursor, offsets }, index);
      json.turnTo(input.topic, index);
      for (let at = 1, record = records.at(0); record; at++) {
        out.ascii(beforeRecord);
        json.members(record);
        record = records.at(at);
        out.ascii(beforeCursor);
        out.bytes(cursorAt(record?.offset ?? offset));
        out.ascii(afterCursor);
      }
      offsets[index] = offset;
      this.#recordsLeft -= records.length;
    }
    if (out.length === recordsBefore) out.ascii(framing.keepAlive);

    const page = json.toPayload();
    account.charge("consumer_byte_rate", page.length);
    this.#isBehind = page.length > BACKLOG_BYTES;
    return page;
  }
}
