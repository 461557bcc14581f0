/** A job queue on a share group: take records, and settle each by its receipt. */
import * as z from "zod";
import { checkPartition } from "../../access/find_topic.ts";
import { DEFAULT_BYTES } from "../../access/page_reader.ts";
import { Verdict } from "../../access/share/in_flight.ts";
import { type JobPage, settleJobs, takeJobs } from "../../access/share/jobs.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { formatToRead, jsonReply } from "../formats.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { formatReceipt, parseReceipt } from "../receipt.ts";
import { pageReply } from "../record_replies.ts";
import { recordList } from "../records_json.ts";
import { name, type Route, route, wholeNumber } from "../route.ts";

const MAX_JOBS = 1000;

export function jobRoutes(): Route[] {
  return [
    takeRoute(),
    settleRoute("acknowledge", Verdict.Accept, "Finish jobs, which are never delivered again"),
    settleRoute("release", Verdict.Release, "Give jobs back, for any worker to try again"),
    settleRoute("reject", Verdict.Reject, "Drop jobs that no worker can do"),
    settleRoute("extend", Verdict.Renew, "Lock jobs for the whole duration again"),
  ];
}

function takeRoute(): Route {
  return route({
    method: "POST",
    path: "/groups/{group}/take",
    summary: "Take records as jobs of a share group, each with a receipt and its delivery count",
    input: z.strictObject({
      group: name(),
      topic: z.string(),
      limit: wholeNumber().pipe(z.number().min(1).max(MAX_JOBS)).default(1).describe("The most jobs to take"),
      timeout: wholeNumber().default(0).describe("How many milliseconds to wait for a first job"),
      max_bytes: wholeNumber().default(DEFAULT_BYTES),
      format: z.enum(["json", "text", "binary"]).optional().describe("In place of Accept"),
    }),
    needs: ({ group, topic }) => [["Read", "group", group], ["Read", "topic", topic]],
    async handle({ services, access, account, request, input }) {
      const { group, topic } = input;
      const format = input.format ?? formatToRead(request.headers.get("accept") ?? "");
      refuseIfOverQuota(account, "consumer_byte_rate");
      const pages = await takeJobs(services, {
        groupId: group,
        topic,
        maxRecords: input.limit,
        maxBytes: account.limitRead(input.max_bytes),
        hasGone: () => request.signal.aborted,
        checkAccess() {
          access.require("Read", "group", group);
          access.require("Read", "topic", topic);
        },
      }, input.timeout);
      const receiptOf = ({ topicId, index, claim }: JobPage, offset: number) =>
        formatReceipt(group, { topicId, index, offset, ...claim.id });
      const onlyJob = pages.length === 1 && pages[0].records.length === 1 &&
        receiptOf(pages[0], pages[0].records.at(0)!.offset);
      const json = recordList(pages, () => topic, format, {
        before: '{"records":',
        after: "}",
        moreFields: (page, { offset }) =>
          `,"delivery_count":${page.deliveryCount},"receipt":"${receiptOf(page, offset)}"`,
      });
      const reply = pageReply({ services, request, account }, json);
      if (onlyJob) reply.headers.set("rivulet-receipt", onlyJob);
      return reply;
    },
  });
}

function settleRoute(action: string, verdict: Verdict, summary: string): Route {
  return route({
    method: "POST",
    path: `/groups/{group}/${action}`,
    summary,
    input: z.strictObject({ group: name(), receipt: z.string().optional().describe("For a single job") }),
    body: z.strictObject({ receipts: z.array(z.string()).max(MAX_JOBS).optional() }),
    needs: ({ group }) => [["Read", "group", group]],
    async handle({ services, access, input: { group, receipt }, body: { receipts } }) {
      if (receipt === undefined && !receipts) {
        throw new HttpError(HttpCode.BadRequest, 'Name the jobs with ?receipt=, or with a body of {"receipts": […]}');
      }
      const given = [...new Set([receipt ?? [], receipts ?? []].flat())].map((text) => {
        const parsed = parseReceipt(group, text);
        const topic = services.metadata.image.topicsById.get(parsed.topicId);
        if (!topic) throw new HttpError(HttpCode.NoSuchTopic, "The receipt is of a topic that has been deleted");
        access.require("Read", "topic", topic.name);
        checkPartition(topic.name, topic.partitions.length, parsed.index);
        return { ...parsed, text };
      });
      const stale = (await settleJobs(services, group, given, verdict)).map(({ text }) => text);
      const count = given.length - stale.length;
      if (stale.length === 0) return { count };
      const error = new HttpError(
        HttpCode.StaleReceipt,
        `${stale.length} of ${given.length} receipt(s) hold no lock any more, and another worker may have the job; ` +
          "extend a lock before it lapses, or raise the group's share.record.lock.duration.ms",
      );
      return jsonReply({ ...error.toJSON(), count, stale }, error.status);
    },
  });
}
