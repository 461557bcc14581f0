import * as z from "zod";
import type { Services } from "../../services.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { formatToRead, renderRecord } from "../formats.ts";
import { DEFAULT_BYTES, findPartition, inTurn, type Limits, type Page, poll, readPage } from "../../access/reading.ts";
import { bytesReply, pageReply } from "../record_replies.ts";
import { type Route, route, wholeNumber } from "../route.ts";

interface Place {
  readonly topic: string;
  readonly partition: number;
  readonly offset?: number;
}

export function partitionReadRoutes(): Route[] {
  const place = z.strictObject({ topic: z.string(), partition: wholeNumber() });
  return [
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}/records",
      summary: "Read one partition from an offset, as Redpanda's proxy does",
      input: place.extend({
        offset: wholeNumber().optional().describe("Left out, the earliest"),
        timeout: wholeNumber().default(0).describe("How many milliseconds to wait for a first record"),
        max_bytes: wholeNumber().default(DEFAULT_BYTES),
      }),
      needs: ({ topic }) => [["Read", "topic", topic]],
      async handle({ services, access, input, request }) {
        const format = formatToRead(request.headers.get("accept") ?? undefined);
        const page = await read(services, input, input.timeout, { maxBytes: input.max_bytes, maxRecords: Infinity });
        access.require("Read", "topic", input.topic); // The wait may have outlasted the permission.
        const records = page?.records.map((record) => renderRecord(input.topic, input.partition, record, format)) ?? [];
        return pageReply({ services, request }, `[${records.join(",")}]`);
      },
    }),
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}/records/{offset}",
      summary: "The bytes of one record's value",
      input: place.extend({ offset: wholeNumber() }),
      needs: ({ topic }) => [["Read", "topic", topic]],
      async handle({ services, input, request }) {
        const record = (await read(services, input, 0, { maxBytes: 1, maxRecords: 1 }))?.records[0];
        if (record?.offset !== input.offset) {
          throw new HttpError(
            HttpCode.NoSuchRecord,
            `There is no record at offset ${input.offset} of ${input.topic}-${input.partition}`,
          );
        }
        const headers = { "content-type": "application/octet-stream", "x-content-type-options": "nosniff" };
        return record.value
          ? bytesReply({ services, request }, new Uint8Array(record.value), headers)
          : new Response(null, { status: 204, headers });
      },
    }),
  ];
}

/** An offset that was asked for by number is not moved past what retention has removed. */
async function read(
  services: Services,
  { topic: name, partition: index, offset: wanted }: Place,
  waitMs: number,
  limits: Limits,
): Promise<Page | undefined> {
  const partition = findPartition(services, name, index);
  let offset = wanted ?? (await services.router.surveyAll({ partitions: [partition] }))[0].startOffset;
  const [page] = await poll(services, waitMs, () => false, async (maxWaitMs) => {
    if (maxWaitMs > 0) await services.router.survey({ partitions: [{ ...partition, offset }], maxWaitMs });
    const page = await inTurn(services, limits, (room) => readPage(services, { ...partition, offset }, room));
    const hasMoved = page.offset > offset;
    offset = page.offset;
    return hasMoved ? [page] : [];
  });
  return page;
}
