import * as z from "zod";
import type { HttpServices } from "../services.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { formatToRead } from "../formats.ts";
import { findPartition } from "../../access/find_topic.ts";
import { DEFAULT_BYTES, type Limits, type Page, poll } from "../../access/page_reader.ts";
import { Payload } from "../payload.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { pageReply, payloadReply } from "../record_replies.ts";
import { LONG_FIELD_BYTES, recordList } from "../records_json.ts";
import { type Route, route, wholeNumber } from "../route.ts";

interface ReadFrom {
  readonly topic: string;
  readonly partition: number;
  readonly offset?: number;
}

export function partitionReadRoutes(): Route[] {
  const topicPartition = z.strictObject({ topic: z.string(), partition: wholeNumber() });
  return [
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}/records",
      summary: "Read one partition from an offset, as Redpanda's proxy does",
      input: topicPartition.extend({
        offset: wholeNumber().optional().describe("Left out, the earliest"),
        timeout: wholeNumber().default(0).describe("How many milliseconds to wait for a first record"),
        max_bytes: wholeNumber().default(DEFAULT_BYTES),
      }),
      needs: ({ topic }) => [["Read", "topic", topic]],
      async handle({ services, access, account, input, request }) {
        refuseIfOverQuota(account, "consumer_byte_rate");
        const format = formatToRead(request.headers.get("accept") ?? undefined);
        const limits = { maxBytes: account.limitRead(input.max_bytes), maxRecords: Infinity };
        const page = await read(services, input, input.timeout, limits);
        access.require("Read", "topic", input.topic); // The wait may have outlasted the permission.
        return pageReply({ services, request, account }, recordList(page ? [page] : [], () => input.topic, format));
      },
    }),
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}/records/{offset}",
      summary: "The bytes of one record's value",
      input: topicPartition.extend({ offset: wholeNumber() }),
      needs: ({ topic }) => [["Read", "topic", topic]],
      async handle({ services, account, input, request }) {
        refuseIfOverQuota(account, "consumer_byte_rate");
        const record = (await read(services, input, 0, { maxBytes: 1, maxRecords: 1 }))?.records.at(0);
        if (record?.offset !== input.offset) {
          throw new HttpError(
            HttpCode.NoSuchRecord,
            `There is no record at offset ${input.offset} of ${input.topic}-${input.partition}`,
          );
        }
        const headers = { "content-type": "application/octet-stream", "x-content-type-options": "nosniff" };
        return record.value
          ? payloadReply({ services, request, account }, payloadOf(record.value), headers)
          : new Response(null, { status: 204, headers });
      },
    }),
  ];
}

/** A short value is copied, so that it does not keep its whole batch in memory. */
function payloadOf(value: Uint8Array): Payload {
  return Payload.ofBytes(value.length > LONG_FIELD_BYTES ? value : value.slice());
}

/** An offset that was asked for by number is not moved past what retention has removed. */
async function read(
  services: HttpServices,
  { topic: name, partition: index, offset: wanted }: ReadFrom,
  waitMs: number,
  limits: Limits,
): Promise<Page | undefined> {
  const partition = findPartition(services, name, index);
  let offset = wanted ?? (await services.router.listAllOffsets({ partitions: [partition] }))[0].startOffset;
  const [page] = await poll(services, waitMs, () => false, async (maxWaitMs) => {
    if (maxWaitMs > 0) await services.router.listOffsets({ partitions: [{ ...partition, offset }], maxWaitMs });
    const pages = await services.pageReader.read([{ ...partition, offset }], limits);
    offset = pages[0]?.offset ?? offset;
    return pages;
  });
  return page;
}
