/** The configs that an admin client can give one group. `metadata/group_config.ts` lays them over the broker's settings. */
import * as z from "zod";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { BROKER_SETTINGS, type Settings } from "./settings.ts";
import { didYouMean } from "./suggest.ts";
import { remedyForUnit } from "./units.ts";
import { boolean, ConfigType, int, oneOf, type ValueType } from "./value_types.ts";
import { showAssignment } from "./values.ts";

type NumericSetting = { [Name in keyof Settings]: Settings[Name] extends number ? Name : never }[keyof Settings];

export type GroupConfigDefinition =
  & { readonly type: ValueType; readonly description: string }
  & (
    | { readonly default: unknown }
    /** The broker's settings that give its default and its bounds. */
    | { readonly setting: NumericSetting; readonly min: NumericSetting; readonly max: NumericSetting }
  );

export type ShareOffsetReset = "earliest" | "latest" | `by_duration:${string}`;

const DURATION = /^by_duration:P(?=[\dT])(?:(\d+)D)?(?:T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{0,9})?)S)?)?$/i;

/** How far back `by_duration` starts. Undefined for the other strategies. */
export function resetDurationMs(reset: string): number | undefined {
  const parts = DURATION.exec(reset);
  if (!parts) return undefined;
  const [days, hours, minutes, seconds] = parts.slice(1).map((part) => Number(part ?? 0));
  return Math.round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000);
}

const offsetReset: ValueType<ShareOffsetReset> = {
  code: ConfigType.String,
  accepts: "earliest, latest or by_duration:PnDTnHnMn.nS",
  schema: z.string().refine(
    (text) =>
      /^(earliest$|latest$)/.test(text) ||
      (text.startsWith("by_duration:") && Number.isSafeInteger(resetDurationMs(text))),
    "give earliest, latest, or a duration such as by_duration:PT12H",
  ).transform((text) => text as ShareOffsetReset),
};

const noTopic: ValueType<string> = {
  code: ConfigType.String,
  accepts: "only the empty text",
  schema: z.string().max(0, "Rivulet has no dead-letter queue for share groups; leave it out"),
};

function overriding<const Kind extends "consumer" | "share", const Name extends string>(
  kind: Kind,
  name: Name,
  description: string,
) {
  const [setting, min, max] = [
    `group.${kind}.${name}`,
    `group.${kind}.min.${name}`,
    `group.${kind}.max.${name}`,
  ] as const;
  return { type: int(1), setting, min, max, description };
}

const assignmentInterval = {
  type: int(0, 15_000),
  default: 1000,
  description: "No effect: partitions are assigned as soon as the members change.",
};

const TABLE = {
  "consumer.session.timeout.ms": overriding(
    "consumer",
    "session.timeout.ms",
    "How long a member with `group.protocol=consumer` may be silent before it loses its partitions.",
  ),
  "consumer.heartbeat.interval.ms": overriding(
    "consumer",
    "heartbeat.interval.ms",
    "How often such a member sends a heartbeat. A third of the session timeout, if that is less.",
  ),
  "consumer.assignment.interval.ms": assignmentInterval,
  "share.session.timeout.ms": overriding(
    "share",
    "session.timeout.ms",
    "How long a member of a share group may be silent before it is removed.",
  ),
  "share.heartbeat.interval.ms": overriding(
    "share",
    "heartbeat.interval.ms",
    "How often such a member sends a heartbeat. A third of the session timeout, if that is less.",
  ),
  "share.record.lock.duration.ms": overriding(
    "share",
    "record.lock.duration.ms",
    "How long a member has to acknowledge a record before it is delivered again.",
  ),
  "share.delivery.count.limit": overriding(
    "share",
    "delivery.count.limit",
    "How many times a record is delivered before it is given up.",
  ),
  "share.partition.max.record.locks": overriding(
    "share",
    "partition.max.record.locks",
    "The most records of one partition that may be in flight.",
  ),
  "share.auto.offset.reset": {
    type: offsetReset,
    default: "latest",
    description: "Where the group starts in a partition that it has not read before.",
  },
  "share.isolation.level": {
    type: oneOf(["read_committed", "read_uncommitted"]),
    default: "read_uncommitted",
    description: "Whether the records of open and aborted transactions are withheld.",
  },
  "share.renew.acknowledge.enable": {
    type: boolean,
    default: true,
    description: "Whether a member may renew its lock on a record.",
  },
  "share.assignment.interval.ms": assignmentInterval,
  "errors.deadletterqueue.topic.name": {
    type: noTopic,
    default: "",
    description: "A record that is rejected or given up is not copied to another topic.",
  },
  "errors.deadletterqueue.copy.record.enable": {
    type: boolean,
    default: false,
    description: "No effect, as in Kafka for a group without a dead-letter topic.",
  },
} as const satisfies Record<string, GroupConfigDefinition>;

export type GroupConfig = {
  readonly [Name in keyof typeof TABLE]: typeof TABLE[Name]["type"] extends ValueType<infer Value> ? Value : never;
};

export const GROUP_CONFIGS: ReadonlyMap<string, GroupConfigDefinition> = new Map(Object.entries(TABLE));

/** Returns the text to store, or throws `KafkaError`. */
export function checkGroupOverride(settings: Settings, name: string, text: string): string {
  const definition = GROUP_CONFIGS.get(name);
  if (!definition) {
    // People bring the broker's name for it, or the consumer's.
    const synonym = name.startsWith("group.") ? name.slice("group.".length) : `share.${name}`;
    const hint = name.startsWith("streams.")
      ? ", since Rivulet has no streams groups"
      : didYouMean({ name, text, synonym }, GROUP_CONFIGS.keys());
    throw new KafkaError(ErrorCode.InvalidConfig, `There is no group config ${quote(name)}${hint}`);
  }
  const refusal = (problem: string) =>
    new KafkaError(ErrorCode.InvalidConfig, `Cannot use ${showAssignment(name, text)}: ${problem}`);
  const { data, error } = definition.type.schema.safeParse(text.trim());
  if (error) throw refusal(remedyForUnit(name, text) ?? error.issues[0].message);
  if ("setting" in definition) {
    const { min, max } = definition;
    // The bounds have limits of their own, so moving one is no remedy for every value.
    const orMove = (verb: string, bound: NumericSetting) =>
      BROKER_SETTINGS.get(bound)!.type.schema.safeParse(`${data}`).success ? `, or ${verb} the broker's ${bound}` : "";
    if (Number(data) < settings[min]) throw refusal(`give ${settings[min]} or more${orMove("lower", min)}`);
    if (Number(data) > settings[max]) throw refusal(`give ${settings[max]} or less${orMove("raise", max)}`);
  }
  return String(data);
}
