/** The consumer instances of Confluent's REST proxy (v2). They live at their group's coordinator, so any node serves any. */
import * as z from "zod";
import { randomId } from "../../../storage/data_directory.ts";
import { askReaders } from "../../access/groups.ts";
import { ConsumerInstance } from "../consumer_instance.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { formatToRead } from "../formats.ts";
import { DEFAULT_BYTES, MAX_WAIT_MS } from "../../access/page_reader.ts";
import { refuseIfOverQuota } from "../quotas.ts";
import { instancePageReply } from "../record_replies.ts";
import { type Context, name, type Route, route, wholeNumber } from "../route.ts";

const INSTANCE = "/consumers/{group}/instances/{name}";
const DEFAULT_TIMEOUT_MS = 1000;
const MAX_ITEMS = 20_000;

type Id = { group: string; name: string };

export function consumerRoutes(): Route[] {
  const input = z.strictObject({ group: name(), name: name() });
  const flag = z.union([z.boolean(), z.stringbool()]).optional();
  const number = z.union([z.int().nonnegative(), wholeNumber()]);
  const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).max(MAX_ITEMS);
  const topicPartition = z.object({ topic: name(), partition: z.int().nonnegative() });
  const offsets = listOf(
    topicPartition.extend({ offset: z.int().nonnegative(), metadata: z.string().max(4096).nullish() }),
  );
  const partitions = z.strictObject({ partitions: listOf(topicPartition) });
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
      body: z.strictObject({
        "name": name().regex(/^[^/]+$/, "has a slash").nullish(),
        "id": name().regex(/^[^/]+$/, "has a slash").nullish(),
        "format": z.string().toLowerCase().pipe(z.enum(["binary", "json", "text"])).default("binary"),
        "auto.offset.reset": z.enum(["earliest", "latest", "smallest", "largest"]).default("latest"),
        "auto.commit.enable": flag,
        "enable.auto.commit": flag.describe("Strimzi's name. With it, a commit names the next offset to read"),
        "consumer.request.timeout.ms": number.default(DEFAULT_TIMEOUT_MS),
        "fetch.min.bytes": z.unknown().optional().describe("Accepted; a read returns as soon as it has a record"),
        "isolation.level": z.literal("read_committed").optional(),
      }),
      needs,
      async handle({ services, input: { group }, body, request }) {
        const name = body.name ?? body.id ?? `consumer-${randomId(services.host)}`;
        await askReaders(services, "create", { group, name }, {
          creationId: randomId(services.host),
          format: body.format,
          startsAt: ["earliest", "smallest"].includes(body["auto.offset.reset"]) ? "earliest" : "latest",
          commitsItself: body["auto.commit.enable"] ?? body["enable.auto.commit"] ?? true,
          commitsNextOffset: body["enable.auto.commit"] !== undefined,
          timeoutMs: Math.min(body["consumer.request.timeout.ms"], MAX_WAIT_MS),
        });
        const path = `/consumers/${encodeURIComponent(group)}/instances/${encodeURIComponent(name)}`;
        return { instance_id: name, base_uri: new URL(request.url).origin + path };
      },
    }),
    route({
      method: "GET",
      path: `${INSTANCE}/records`,
      summary: "Read a consumer's next records",
      input: input.extend({ timeout: wholeNumber().optional(), max_bytes: wholeNumber().default(DEFAULT_BYTES) }),
      needs,
      async handle(context) {
        const { request, account, input: { timeout, max_bytes } } = context;
        refuseIfOverQuota(account, "consumer_byte_rate");
        const consumer = await consumerOf(context, context.services.host.random.bytes(6).toHex());
        const { format } = consumer.instance;
        const accept = request.headers.get("accept") ?? "";
        if (accept.includes("vnd.kafka.") && formatToRead(accept, format) !== format) {
          throw new HttpError(
            HttpCode.NotAcceptable,
            `The consumer was created for the ${format} format; ask for that, or for */*`,
          );
        }
        const records = await consumer.poll(account.limitRead(max_bytes), timeout, () => request.signal.aborted);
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
      (consumer) => ({ topics: consumer.subscription }),
    ),
    onInstance("DELETE", "/subscription", "Unsubscribe", (consumer) => consumer.subscribe({})),
    onInstance(
      "POST",
      "/subscription",
      "Subscribe to topics, or to a pattern",
      (consumer, { topics, topic_pattern }) =>
        consumer.subscribe({ topics: topics ?? undefined, pattern: topic_pattern ?? undefined }),
      z.strictObject({ topics: listOf(name()).nullish(), topic_pattern: name().nullish() })
        .refine(({ topics, topic_pattern }) => !topics !== !topic_pattern, "give either topics or topic_pattern"),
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
    onInstance(
      "POST",
      "/offsets",
      "Commit these offsets, or all that has been read",
      async (consumer, { offsets, partitions }) => {
        // Redpanda's key has Kafka's meaning.
        await consumer.commit(partitions ?? offsets, { isNextOffset: partitions !== undefined });
        // Only Confluent answers with a body.
        return partitions || consumer.instance.commitsNextOffset ? undefined : [];
      },
      z.strictObject({ offsets: offsets.optional(), partitions: offsets.optional() }),
    ),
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
      async (consumer, { offsets = [], timestamps = [] }) => {
        await consumer.seek(offsets);
        for (const { timestamp, ...topicPartition } of timestamps) await consumer.seekTo([topicPartition], timestamp);
      },
      z.strictObject({
        offsets: offsets.optional(),
        timestamps: z.array(
          topicPartition.extend({
            timestamp: z.union([z.int(), z.iso.datetime({ offset: true }).transform(Date.parse)]),
          }),
        ).max(1000).optional(),
      }),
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
