/** The consumer instances of Confluent's REST proxy (v2). They live at their group's coordinator, so any node serves any. */
import * as z from "zod";
import { ErrorCode, isRefusal } from "../../../protocol/errors.ts";
import { randomId } from "../../../storage/data_directory.ts";
import { askReaders } from "../../access/groups.ts";
import { ConsumerInstance } from "../consumer_instance.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { acceptsFormat, jsonReply, replyTypeFor } from "../formats.ts";
import { DEFAULT_BYTES } from "../../access/page_reader.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { instancePageReply } from "../record_replies.ts";
import { type Context, name, type Route, route } from "../route.ts";
import { consumerBodies, settingsOf } from "./consumer_bodies.ts";

const INSTANCE = "/consumers/{group}/instances/{name}";

type Id = { group: string; name: string };

export function consumerRoutes(): Route[] {
  const input = z.strictObject({ group: name(), name: name() });
  const bodies = consumerBodies();
  const { partitions } = bodies;
  const amountOrDefault = z.string().regex(/^(-?\d{1,19})?$/, "expected a whole number")
    .transform((text) => /^\d/.test(text) ? Number(text) : undefined).optional()
    .describe("Negative or empty for the default");
  const needs = ({ group }: { group: string }) => [["Read", "group", group] as const];
  const consumerOf = ({ services, access, input: { group, name } }: Context<Id>, readId?: string) =>
    ConsumerInstance.find(services, access, { group, name }, readId);

  const onInstance = <Body extends z.ZodType = z.ZodUndefined>(
    method: Route["method"],
    path: string,
    summary: string,
    handle: (consumer: ConsumerInstance, body: z.output<Body>) => unknown,
    body?: Body,
  ) =>
    route({
      method,
      path: INSTANCE + path,
      summary,
      input,
      body,
      needs,
      handle: async (context) => handle(await consumerOf(context), context.body),
    });

  return [
    route({
      method: "POST",
      path: "/consumers/{group}",
      summary: "Create a consumer",
      input: input.pick({ group: true }),
      body: bodies.creation,
      needs,
      async handle({ services, input: { group }, body, request, baseUrl }) {
        const name = body.id ?? body.name ?? `consumer-${randomId(services.host)}`;
        const { settings, ignored } = settingsOf(body);
        await askReaders(services, "create", { group, name }, { creationId: randomId(services.host), ...settings });
        const path = `/consumers/${encodeURIComponent(group)}/instances/${encodeURIComponent(name)}`;
        const reply = jsonReply({ instance_id: name, base_uri: baseUrl + path }, 200, replyTypeFor(request));
        if (ignored.length > 0) reply.headers.set("rivulet-ignored", ignored.join(", "));
        return reply;
      },
    }),
    route({
      method: "GET",
      path: `${INSTANCE}/records`,
      summary: "Read a consumer's next records",
      input: input.extend({ timeout: amountOrDefault, max_bytes: amountOrDefault }),
      needs,
      async handle(context) {
        const { request, account, input: { timeout, max_bytes } } = context;
        refuseIfOverQuota(account, "consumer_byte_rate");
        const consumer = await consumerOf(context, context.services.host.random.bytes(6).toHex());
        const { format } = consumer.instance;
        if (!acceptsFormat(request.headers.get("accept") ?? "", format)) {
          throw new HttpError(
            HttpCode.NotAcceptable,
            `The consumer was created for the ${format} format; ask for that, or for */*`,
          );
        }
        const records = await consumer.poll(
          account.limitRead(max_bytes || DEFAULT_BYTES),
          timeout,
          () => request.signal.aborted,
        );
        return await instancePageReply(context, records, {
          mayFinish: () => consumer.finishRead(),
          cancel: () => consumer.giveBack(),
        });
      },
    }),
    onInstance("DELETE", "", "Delete a consumer", (consumer) => consumer.close()),
    onInstance(
      "GET",
      "/subscription",
      "The topics that a consumer subscribes to",
      async (consumer) => {
        const readable = await consumer.assignments().catch((error) => {
          if (isRefusal(error, ErrorCode.TopicAuthorizationFailed)) return [];
          throw error;
        });
        const byTopic = Map.groupBy(readable, ({ topic }) => topic);
        // Strimzi's bridge adds the partitions, and counts topics that were assigned by hand.
        const { assigned, commitsNextOffset: isStrimzi } = consumer.instance;
        return {
          topics: assigned && isStrimzi ? [...byTopic.keys()] : consumer.subscription,
          partitions: Array.from(byTopic, ([topic, some]) => ({ [topic]: some.map(({ partition }) => partition) })),
        };
      },
    ),
    onInstance("DELETE", "/subscription", "Unsubscribe", (consumer) => consumer.subscribe({})),
    onInstance(
      "POST",
      "/subscription",
      "Subscribe to topics, or to a pattern",
      (consumer, { topics, topic_pattern }) =>
        consumer.subscribe({ topics: topics ?? undefined, pattern: topic_pattern ?? undefined }),
      bodies.subscription,
    ),
    onInstance(
      "GET",
      "/assignments",
      "The partitions that a consumer may read now",
      async (consumer) => ({ partitions: await consumer.assignments() }),
    ),
    onInstance(
      "POST",
      "/assignments",
      "Choose partitions by hand",
      (consumer, body) => consumer.assign(body.partitions),
      partitions,
    ),
    route({
      method: "POST",
      path: `${INSTANCE}/offsets`,
      summary: "Commit these offsets, or all that has been read",
      input: input.extend({ async: z.string().optional().describe("Whatever it says, the reply follows the commit") }),
      body: bodies.commit,
      needs,
      async handle(context) {
        const consumer = await consumerOf(context);
        const { offsets, partitions } = context.body;
        // Redpanda's key has Kafka's meaning.
        await consumer.commit(partitions ?? offsets ?? undefined, { isNextOffset: !!partitions });
        // Only Confluent answers with a body.
        return partitions || consumer.instance.commitsNextOffset ? undefined : [];
      },
    }),
    onInstance(
      "GET",
      "/offsets",
      "The committed offsets of these partitions, or of all that the consumer reads",
      async (consumer, body) => ({ offsets: await consumer.committed(body.partitions) }),
      partitions.partial(),
    ),
    onInstance(
      "POST",
      "/positions",
      "Go to offsets or times",
      async (consumer, { offsets, timestamps }) => {
        await consumer.seek(offsets ?? []);
        for (const { timestamp, ...partition } of timestamps ?? []) await consumer.seekTo([partition], timestamp);
      },
      bodies.positions,
    ),
    onInstance(
      "POST",
      "/positions/beginning",
      "Go to the beginning",
      (consumer, body) => consumer.seekTo(body.partitions, "earliest"),
      partitions,
    ),
    onInstance(
      "POST",
      "/positions/end",
      "Go to the end",
      (consumer, body) => consumer.seekTo(body.partitions, "latest"),
      partitions,
    ),
  ];
}
