/** Reading a whole topic with no consumer to keep alive: page by page, or as a stream. */
import * as z from "zod";
import { formatCursor, parseCursor } from "../cursor.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { type Format, formatToRead, isLinesType } from "../formats.ts";
import { DEFAULT_BYTES } from "../../access/page_reader.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { pageReply } from "../record_replies.ts";
import { EVENTS, LINES, RecordStream } from "../record_stream.ts";
import { recordList } from "../records_json.ts";
import { type Context, name, offsetSpec, type Route, route, wholeNumber } from "../route.ts";
import { TopicRead, type TopicReadOptions } from "../topic_read.ts";

const DEFAULT_LEASE_MS = 30_000;
const MAX_LEASE_MS = 3_600_000;
/** Some clients and proxies fail on more. */
const MAX_HEADER_LENGTH = 4000;

export function topicReadRoute(): Route {
  return route({
    method: "GET",
    path: "/topics/{topic}/records",
    summary:
      "Read all partitions, alone or in a group; Accept: application/x-ndjson streams them, and text/event-stream tails them",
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
      const framing = accept.includes(EVENTS.mediaType)
        ? EVENTS
        : accept.split(",").some(isLinesType)
        ? LINES
        : undefined;
      const format = input.format ?? (framing ? "json" : formatToRead(accept));
      const cursor = (framing === EVENTS && headers.get("last-event-id")) || input.cursor;
      if (input.offset !== undefined && (input.partition === undefined || input.group || input.from !== undefined)) {
        throw new HttpError(HttpCode.BadRequest, "offset goes with partition, and with neither group nor from");
      }
      // A browser gives up for good on a stream that is refused, so that waits instead.
      if (framing !== EVENTS) refuseIfOverQuota(account, "consumer_byte_rate");
      const options: TopicReadOptions = {
        ...input,
        cursor: cursor === undefined ? undefined : parseCursor(cursor),
        maxBytes: account.limitRead(input.max_bytes),
        maxRecords: input.limit ?? Infinity,
        leaseMs: framing ? Math.max(input.lease, DEFAULT_LEASE_MS) : input.lease,
      };
      const read = await TopicRead.open(services, access, options);
      return await (framing ? new RecordStream(context, read, format, framing).reply() : page(context, read, format));
    },
  });
}

async function page(
  { services, account, input, request }: Context<{ topic: string; timeout: number }>,
  read: TopicRead,
  format: Format,
): Promise<Response> {
  const pages = await read.nextOrEnd(input.timeout, () => input.timeout > 0 && request.signal.aborted);
  const cursor = formatCursor(read.cursor);
  const rest = JSON.stringify({ cursor, ...read.takeNotices() });
  const json = recordList(pages, () => input.topic, format, { before: '{"records":', after: `,${rest.slice(1)}` });
  const reply = pageReply({ services, request, account }, json);
  if (cursor.length <= MAX_HEADER_LENGTH) reply.headers.set("rivulet-cursor", cursor);
  return reply;
}
