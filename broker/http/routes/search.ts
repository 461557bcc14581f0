/** Looking through a topic: merged by time, in either direction, by key or by text. access/search/ does the work. */
import * as z from "zod";
import { ErrorCode, isRefusal, KafkaError } from "../../../protocol/errors.ts";
import { checkPartition, findTopic, partitionsOf } from "../../access/find_topic.ts";
import { DEFAULT_BYTES, MAX_WAIT_MS } from "../../access/page_reader.ts";
import type { OffsetBounds } from "../../access/router.ts";
import { filterFor } from "../../access/search/filter.ts";
import { searchStep, STEP_BYTES } from "../../access/search/search.ts";
import { countOffsets } from "../../partitions/offset_gap.ts";
import { checkCursor, formatCursor, parseCursor } from "../cursor.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { formatToRead, toBytes } from "../formats.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { pageReply } from "../record_replies.ts";
import { recordList } from "../records_json.ts";
import { type Context, name, offsetSpec, type Route, route, wholeNumber } from "../route.ts";

const DEFAULT_RECORDS = 50;
const MAX_RECORDS = 1000;

type Input = z.output<ReturnType<typeof inputShape>>;

function inputShape() {
  const upTo = (max: number) => wholeNumber().pipe(z.number().min(1).max(max));
  return z.strictObject({
    topic: z.string(),
    key: name().optional().describe("The whole key"),
    text: name().optional().describe("Part of the key, the value or a header's value; A to Z match in either case"),
    order: z.enum(["oldest", "newest"]).default("oldest").describe("Which come first"),
    from: offsetSpec().optional().describe("earliest, latest or a time; left out, the end that comes first"),
    cursor: z.string().optional().describe("The cursor or start of an earlier reply, in either order"),
    partition: wholeNumber().optional().describe("Look only at this one"),
    offset: wholeNumber().optional().describe("With partition, where to start"),
    limit: upTo(MAX_RECORDS).default(DEFAULT_RECORDS).describe("The most records to return"),
    cut: upTo(DEFAULT_BYTES).optional().describe("Return only so many bytes of each key, value and header"),
    timeout: wholeNumber().default(0).describe("With cursor, how many milliseconds to wait for something newer"),
    format: z.enum(["json", "text", "binary"]).optional().describe("In place of Accept"),
  });
}

export function searchRoute(): Route {
  return route({
    method: "GET",
    path: "/topics/{topic}/search",
    summary: "One step of a search by key or text, or of a read that is merged by time",
    input: inputShape(),
    needs: ({ topic }) => [["Read", "topic", topic]],
    async handle(context) {
      const { services, access, account, input, request } = context;
      checkCombination(input);
      refuseIfOverQuota(account, "consumer_byte_rate");
      const format = input.format ?? formatToRead(request.headers.get("accept") ?? "");
      // Retention or a failover may move a partition's bounds in the middle of a step.
      const { found, ...rest } = await services.router.retry(
        () => search(context),
        (error) => isRefusal(error, ErrorCode.OffsetOutOfRange) || isRefusal(error, ErrorCode.LeaderNotAvailable),
      );
      access.require("Read", "topic", input.topic); // The wait may have outlasted the permission.
      const pages = found.map(({ index, record }) => ({ index, records: [record] }));
      const lengths = input.cut === undefined ? undefined : found.map(({ lengths }) => lengths);
      const after = `,${JSON.stringify({ lengths, ...rest }).slice(1)}`;
      return pageReply(context, recordList(pages, () => input.topic, format, { before: '{"records":', after }));
    },
  });
}

function checkCombination({ offset, partition, from, cursor, timeout, order }: Input): void {
  if (offset !== undefined && (partition === undefined || from !== undefined)) {
    throw new HttpError(HttpCode.BadRequest, "offset goes with partition, and not with from");
  }
  if (timeout > 0 && (cursor === undefined || order === "newest")) {
    throw new HttpError(HttpCode.BadRequest, "timeout goes with cursor, and not with order=newest");
  }
}

async function search(context: Context<Input>) {
  const { services: { pageReader, host }, account, input } = context;
  const isBackwards = input.order === "newest";
  const { cursor, places, offline } = await locate(context);
  const starts = places.map(({ bounds: { startOffset, stableOffset }, offset, ...partition }) => ({
    ...partition,
    offset: Math.max(startOffset, isBackwards ? Math.min(offset, stableOffset) : offset),
    finalOffset: isBackwards ? startOffset : stableOffset,
  }));
  const filter = filterFor(toBytes("text", input.key) ?? undefined, toBytes("text", input.text) ?? undefined);
  const { found, offsets, isDone, scannedBytes } = await searchStep(host.clock, pageReader, {
    starts,
    isBackwards,
    filter,
    maxRecords: input.limit,
    maxBytes: account.limitRead(DEFAULT_BYTES),
    maxFieldBytes: input.cut ?? Infinity,
    stepBytes: account.limitRead(STEP_BYTES),
    nowMs: host.clock.wallMs(),
  });
  if (filter) account.charge("consumer_byte_rate", scannedBytes);

  const cursorAt = (offsets: Record<number, number>) =>
    formatCursor({ ...cursor, offsets: { ...cursor.offsets, ...offsets } });
  const count = (range: (bounds: OffsetBounds, offset: number) => [number, number]) =>
    places.reduce((sum, { index, bounds }) => sum + countOffsets(...range(bounds, offsets[index]), bounds.gap), 0);
  const skipped = places.flatMap(({ index, offset, bounds: { startOffset, gap } }) =>
    offset < startOffset && !isBackwards ? [[index, countOffsets(offset, startOffset, gap)]] : []
  );
  return {
    found,
    start: cursorAt(Object.fromEntries(starts.map(({ index, offset }) => [index, offset]))),
    cursor: cursorAt(offsets),
    done: isDone,
    older: count(({ startOffset }, offset) => [startOffset, offset]),
    newer: count(({ stableOffset }, offset) => [offset, stableOffset]),
    undecided: count(({ stableOffset, highWatermark }) => [stableOffset, highWatermark]) || undefined,
    skipped: skipped.length > 0 ? Object.fromEntries(skipped) : undefined,
    offline: offline.length > 0 ? offline : undefined,
  };
}

/** Where the request wants to start in each partition that has a leader. One that a cursor lacks is wholly unread. */
async function locate({ services, input }: Context<Input>) {
  const { router } = services;
  const topic = findTopic(services, input.topic);
  const given = input.cursor === undefined ? undefined : parseCursor(input.cursor);
  if (given) checkCursor(given, topic);
  const { partition = given?.partition } = input;
  checkPartition(topic.name, topic.partitions.length, partition ?? 0);
  const wanted = given?.offsets ?? (input.offset === undefined ? {} : { [partition!]: input.offset });
  const from = (given ? undefined : input.from) ?? (input.order === "newest" ? "latest" : "earliest");

  const partitions = partitionsOf(topic).filter(({ index }) => index === (partition ?? index));
  if (input.timeout > 0) {
    const positions = partitions.map((it) => ({ ...it, offset: wanted[it.index] ?? 0 }));
    await router.listOffsets({ partitions: positions, maxWaitMs: Math.min(input.timeout, MAX_WAIT_MS) });
  }
  const allBounds = await router.listOffsets({ partitions, timestamp: typeof from === "number" ? from : undefined });
  const offline = partitions.flatMap(({ index }, at) => allBounds[at] ? [] : [index]);
  if (offline.length === partitions.length) {
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `${topic.name}-${offline[0]} has no leader that answers`);
  }
  const places = partitions.flatMap(({ topicId, index }, at) => {
    const bounds = allBounds[at];
    if (!bounds) return [];
    const offset = wanted[index] ?? (from === "earliest" ? bounds.startOffset : bounds.offsetAtTime);
    if (given || offset <= bounds.highWatermark) return [{ topicId, index, offset, bounds }];
    const message = `Offset ${offset} is out of range: ${topic.name}-${index} ends at ${bounds.highWatermark}`;
    throw new HttpError(HttpCode.OffsetOutOfRange, message);
  });
  return { cursor: { topicId: topic.id, offsets: wanted, partition, resetNumber: 0 }, places, offline };
}
