/** Reading a whole topic with no consumer to keep alive: page by page, or as a stream of events. */
import * as z from "zod";
import { sleep } from "../../../host/async.ts";
import { logBug } from "../../../host/log_bug.ts";
import { formatCursor, parseCursor } from "../cursor.ts";
import { HttpCode, HttpError, isExpected, toHttpError } from "../errors.ts";
import { type Format, formatToRead, renderRecord } from "../formats.ts";
import { DEFAULT_BYTES, type Page } from "../../access/page_reader.ts";
import { joinText, mapText, Payload, type Text } from "../payload.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { pageReply } from "../record_replies.ts";
import { type Context, name, offsetSpec, type Route, route, wholeNumber } from "../route.ts";
import { TopicRead, type TopicReadOptions } from "../topic_read.ts";

const DEFAULT_LEASE_MS = 30_000;
const MAX_LEASE_MS = 3_600_000;
/** Keeps proxies from closing a quiet stream, and finds out a client that has gone. */
const KEEP_ALIVE_MS = 10_000;
/** Lets records gather between two events of a busy stream. */
const STREAM_PAUSE_MS = 5;
const STREAM_RETRY_MS = 500;
/** Every event's id names every partition, so small records can take far more as events than `max_bytes`. */
const MAX_ID_OFFSETS_PER_PAGE = 200_000;
/** Some clients and proxies fail on more. */
const MAX_HEADER_LENGTH = 4000;
/** Under HTTP/1.0 a reply ends with its connection, so nothing else tells a whole stream from one that was cut off. */
const END_OF_STREAM = ": end\n\n";
const STOPPING = "The broker is stopping; ask again with Last-Event-ID";

export function topicReadRoute(): Route {
  return route({
    method: "GET",
    path: "/topics/{topic}/records",
    summary: "Read all partitions, alone or in a group; with Accept: text/event-stream, tail them",
    input: z.strictObject({
      topic: z.string(),
      group: name().optional().describe("Read what follows this group's committed offsets"),
      from: offsetSpec().optional().describe(
        "earliest, latest or a time; in a group, only for partitions without an offset",
      ),
      cursor: z.string().optional().describe("Go on from an earlier read"),
      partition: wholeNumber().optional().describe("Read only this one"),
      offset: wholeNumber().optional().describe("With partition, where to start"),
      timeout: wholeNumber().default(0).describe("How many milliseconds to wait for a first record"),
      limit: wholeNumber().pipe(z.number().min(1)).optional().describe("The most records to return"),
      max_bytes: wholeNumber().default(DEFAULT_BYTES),
      lease: wholeNumber().pipe(z.number().max(MAX_LEASE_MS)).default(DEFAULT_LEASE_MS)
        .describe(
          "How many milliseconds the group's other readers leave these partitions alone, unless they are committed",
        ),
      format: z.enum(["json", "text", "binary"]).optional().describe("In place of Accept"),
    }),
    needs: ({ topic, group }) => [["Read", "topic", topic], ...group ? [["Read", "group", group] as const] : []],
    async handle(context) {
      const { services, access, account, input, request: { headers } } = context;
      const accept = headers.get("accept") ?? "";
      const isStream = accept.includes("text/event-stream");
      const format = input.format ?? (isStream ? "json" : formatToRead(accept));
      const cursor = (isStream && headers.get("last-event-id")) || input.cursor;
      if (input.offset !== undefined && (input.partition === undefined || input.group || input.from !== undefined)) {
        throw new HttpError(HttpCode.BadRequest, "offset goes with partition, and with neither group nor from");
      }
      // A browser gives up for good on a stream that is refused, so that waits instead.
      if (!isStream) refuseIfOverQuota(account, "consumer_byte_rate");
      const options: TopicReadOptions = {
        ...input,
        cursor: cursor === undefined ? undefined : parseCursor(cursor),
        maxBytes: account.limitRead(input.max_bytes),
        maxRecords: input.limit ?? Infinity,
        leaseMs: isStream ? Math.max(input.lease, DEFAULT_LEASE_MS) : input.lease,
      };
      const read = await TopicRead.open(services, access, options);
      return await (isStream ? stream(context, read, format, input.limit ?? Infinity) : page(context, read, format));
    },
  });
}

async function page(
  { services, account, input, request }: Context<{ topic: string; timeout: number }>,
  read: TopicRead,
  format: Format,
): Promise<Response> {
  const pages = await read.nextOrEnd(input.timeout, () => input.timeout > 0 && request.signal.aborted);
  const records = pages.flatMap(({ index, records }) =>
    records.map((record) => renderRecord(input.topic, index, record, format))
  );
  const cursor = formatCursor(read.cursor);
  const rest = JSON.stringify({ cursor, ...read.takeNotices() });
  const reply = pageReply({ services, request, account }, joinText('{"records":[', records, ",", `],${rest.slice(1)}`));
  if (cursor.length <= MAX_HEADER_LENGTH) reply.headers.set("rivulet-cursor", cursor);
  return reply;
}

/** The next page is read only once the last has been sent, so a slow client holds one. */
async function stream(
  { services, account, input, request }: Context<{ topic: string }>,
  read: TopicRead,
  format: Format,
  limit: number,
): Promise<Response> {
  const { host: { clock, logger }, metadata, router } = services;
  let hasGone = false;
  const eventsOf = (pages: readonly Page[]): Text => {
    const { skipped } = read.takeNotices();
    // The cursor is past all of these pages, and an event's id must be past only what has been sent.
    const offsets = { ...read.cursor.offsets };
    for (const { index, records, offset } of pages) offsets[index] = records[0]?.offset ?? offset;
    const events = pages.flatMap(({ index, records, offset }) =>
      records.map((record, at) => {
        offsets[index] = records[at + 1]?.offset ?? offset;
        const data = mapText(renderRecord(input.topic, index, record, format), (text) =>
          text.replace(/\r\n?|\n/g, "\ndata: "));
        // The id comes last, since some clients note it before the event is whole.
        return joinText("data: ", [data], "", `\nid: ${formatCursor({ ...read.cursor, offsets })}\n\n`);
      })
    );
    limit -= events.length;
    const notice = skipped ? `event: skipped\ndata: ${JSON.stringify(skipped)}\n\n` : "";
    return joinText(notice, events, "", events.length > 0 ? "" : ":\n\n");
  };
  const next = async (waitMs: number): Promise<Page[]> => {
    const delayMs = account.delayMs("consumer_byte_rate");
    if (delayMs > 0) await account.wait("consumer_byte_rate", router.closed, waitMs);
    if (delayMs > waitMs || hasGone) return [];
    const partitionCount = metadata.image.topicsById.get(read.cursor.topicId)?.partitions.length ?? 1;
    const maxRecords = Math.min(limit, Math.ceil(MAX_ID_OFFSETS_PER_PAGE / partitionCount));
    return read.next(waitMs, () => hasGone, maxRecords);
  };
  const charged = (events: Text) => {
    const page = Payload.ofText(events);
    account.charge("consumer_byte_rate", page.length);
    return page;
  };
  // Before the reply begins, so that a refusal is still a status.
  const opening = charged(joinText(`id: ${formatCursor(read.cursor)}\n\n`, [eventsOf(await next(0))], "", ""));

  const headers = { "content-type": "text/event-stream", "cache-control": "no-store" };
  if (request.method === "HEAD") return new Response(null, { headers });

  let isOver = false;
  const finalChunk = (text: string) => {
    isOver = true;
    return Payload.ofText(text);
  };
  const body = services.slowReaders.stream(opening, {
    async next() {
      await sleep(clock, STREAM_PAUSE_MS, router.closed);
      if (hasGone || isOver) return undefined;
      if (limit === 0) return finalChunk(END_OF_STREAM);
      if (router.closed.aborted) return finalChunk(errorEvent(new HttpError(HttpCode.Unavailable, STOPPING)));
      let failure: HttpError | undefined;
      const pages = await next(KEEP_ALIVE_MS).catch((error) => {
        if (!isExpected(error)) logBug(logger, "A stream of records", error);
        failure = toHttpError(error);
      });
      if (failure && failure.code !== HttpCode.Unavailable) return finalChunk(errorEvent(failure));
      if (failure) await sleep(clock, STREAM_RETRY_MS, router.closed);
      return charged(eventsOf(pages ?? []));
    },
    cancel() {
      hasGone = true;
      read.release();
    },
  });
  return new Response(body, { headers });
}

function errorEvent(error: HttpError): string {
  return `event: error\ndata: ${JSON.stringify(error)}\n\n`;
}
