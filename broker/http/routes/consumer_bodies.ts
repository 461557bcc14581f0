/** What the routes of a consumer instance take. Confluent's proxy treats a null like a field that is left out. */
import * as z from "zod";
import { MAX_WAIT_MS } from "../../access/page_reader.ts";
import type { Instance } from "../../coordinators/groups/http_readers.ts";
import { FIRST_PLAUSIBLE_MS, looseInteger, name } from "../route.ts";

const DEFAULT_TIMEOUT_MS = 1000;
const MAX_ITEMS = 20_000;
const MAX_TIMESTAMPS = 1000;

type Creation = z.output<ReturnType<typeof consumerBodies>["creation"]>;

export function consumerBodies() {
  const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).max(MAX_ITEMS);
  const word = <const Word extends string>(words: Word[], error?: string) =>
    z.string().toLowerCase().pipe(z.enum(words, error)).nullish();
  const flag = z.union([z.boolean(), z.stringbool()]).nullish();
  const instanceName = name().regex(/^[^/]+$/, "has a slash").nullish();
  const minBytes = z.unknown().optional().describe("Has no effect: a read returns as soon as it has a record");
  const topicPartition = z.object({ topic: name(), partition: looseInteger(0) });
  const offsetsFrom = (min: number) =>
    listOf(topicPartition.extend({ offset: looseInteger(min), metadata: z.string().max(4096).nullish() })).nullish();
  const time = z.union([
    // Confluent's proxy takes a number as seconds.
    z.number().nonnegative().max(Number.MAX_SAFE_INTEGER)
      .transform((time) => Math.round(time < FIRST_PLAUSIBLE_MS ? time * 1000 : time)),
    z.iso.datetime({ offset: true }).transform((text) => Math.max(0, Date.parse(text))),
  ]);
  return {
    creation: z.strictObject({
      "name": instanceName,
      "id": instanceName.describe("Confluent's older name, which wins"),
      "format": word(["binary", "json", "text"], "give binary, json or text, since there is no schema registry"),
      "auto.offset.reset": word(["earliest", "latest", "smallest", "largest"], "give earliest or latest"),
      "auto.commit.enable": flag,
      "enable.auto.commit": flag.describe("Strimzi's name. With it, a commit names the next offset to read"),
      "consumer.request.timeout.ms": looseInteger(0).nullish(),
      "requestWaitMs": looseInteger(0).nullish().describe("Another name for consumer.request.timeout.ms"),
      "fetch.min.bytes": minBytes,
      "responseMinBytes": minBytes,
      "isolation.level": word(["read_committed"], "only read_committed is supported"),
    }).refine(
      ({ "auto.commit.enable": one, "enable.auto.commit": other }) => (one ?? other ?? true) === (other ?? one ?? true),
      "auto.commit.enable and enable.auto.commit disagree",
    ),
    subscription: z.strictObject({ topics: listOf(name()).nullish(), topic_pattern: name().nullish() })
      .refine(({ topics, topic_pattern }) => !topics !== !topic_pattern, "give either topics or topic_pattern"),
    partitions: z.strictObject({ partitions: listOf(topicPartition) }),
    // As the last offset read, -1 is the one before the first.
    commit: z.strictObject({ offsets: offsetsFrom(-1), partitions: offsetsFrom(0) })
      .refine(({ offsets, partitions }) => !offsets || !partitions, "give either offsets or partitions"),
    positions: z.strictObject({
      offsets: offsetsFrom(0),
      timestamps: z.array(topicPartition.extend({ timestamp: time })).max(MAX_TIMESTAMPS).nullish(),
    }),
  };
}

/** The instance that a creation asks for, and the names of those of its settings that have no effect. */
export function settingsOf(body: Creation): { settings: Omit<Instance, "creationId">; ignored: string[] } {
  const isStrimzi = typeof body["enable.auto.commit"] === "boolean";
  const timeoutMs = body["consumer.request.timeout.ms"] ?? body.requestWaitMs ?? DEFAULT_TIMEOUT_MS;
  // To Strimzi this bounds the bridge's own requests. Its scripts give half a minute, and expect a read to wait far less.
  const maxTimeoutMs = isStrimzi ? DEFAULT_TIMEOUT_MS : MAX_WAIT_MS;
  return {
    settings: {
      format: body.format ?? "binary",
      startsAt: ["earliest", "smallest"].includes(body["auto.offset.reset"] ?? "latest") ? "earliest" : "latest",
      commitsItself: body["auto.commit.enable"] ?? body["enable.auto.commit"] ?? true,
      commitsNextOffset: isStrimzi,
      timeoutMs: Math.min(timeoutMs, maxTimeoutMs),
    },
    ignored: [
      ...(["fetch.min.bytes", "responseMinBytes"] as const).filter((key) => ![0, 1].includes(Number(body[key] ?? 1))),
      ...isStrimzi && timeoutMs > maxTimeoutMs ? ["consumer.request.timeout.ms"] : [],
    ],
  };
}
