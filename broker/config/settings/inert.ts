/**
 * Kafka's topic configs for what Rivulet arranges itself or does not have. Applications and mirrors bring them along, and a
 * refusal would cost them the whole topic. So they are checked, kept and described with Kafka's defaults, and nothing reads them.
 */
import { LONG_MAX } from "../../../protocol/schema.ts";
import { anyText, boolean, int, INT_MAX, long, only } from "../value_types.ts";

const INDEX = { hasNoEffect: true, description: "Rivulet sizes its own index." } as const;
const TIERED = { hasNoEffect: true, description: "There is no tiered storage." } as const;
const FORMAT = { hasNoEffect: true, description: "There is one record format. Kafka 4 has dropped this too." } as const;

export const INERT_SETTINGS = {
  "log.index.interval.bytes": { ...INDEX, topic: "index.interval.bytes", type: int(0), default: 4096 },
  "log.index.size.max.bytes": { ...INDEX, topic: "segment.index.bytes", type: int(4), default: 10 * 2 ** 20 },
  "log.preallocate": {
    topic: "preallocate",
    type: boolean,
    default: false,
    hasNoEffect: true,
    description: "A segment grows as it is written.",
  },
  "log.roll.jitter.ms": {
    topic: "segment.jitter.ms",
    type: long(0),
    default: 0,
    aliases: { "log.roll.jitter.hours": 3_600_000 },
    hasNoEffect: true,
    description: "A segment's age is not varied.",
  },
  "log.segment.delete.delay.ms": {
    topic: "file.delete.delay.ms",
    type: long(0),
    default: 60_000,
    hasNoEffect: true,
    description: "A deleted segment's file is not kept for a set time.",
  },
  "internal.segment.bytes": {
    topic: "internal.segment.bytes",
    isTopicOnly: true,
    type: int(-INT_MAX - 1),
    default: null,
    hasNoEffect: true,
    description: "Kafka's own tests use it for small segments, which segment.bytes allows here.",
  },
  "log.local.retention.bytes": { ...TIERED, topic: "local.retention.bytes", type: long(-2), default: -2 },
  "log.local.retention.ms": { ...TIERED, topic: "local.retention.ms", type: long(-2), default: -2 },
  "log.remote.copy.lag.bytes": { ...TIERED, topic: "remote.copy.lag.bytes", type: long(-1), default: -1 },
  "log.remote.copy.lag.ms": { ...TIERED, topic: "remote.copy.lag.ms", type: long(-1), default: 0 },
  "remote.log.copy.disable": {
    ...TIERED,
    topic: "remote.log.copy.disable",
    isTopicOnly: true,
    type: boolean,
    default: false,
  },
  "remote.log.delete.on.disable": {
    ...TIERED,
    topic: "remote.log.delete.on.disable",
    isTopicOnly: true,
    type: boolean,
    default: false,
  },
  "remote.storage.enable": {
    ...TIERED,
    topic: "remote.storage.enable",
    isTopicOnly: true,
    type: only(boolean, false, "there is no tiered storage; leave it out"),
    default: false,
  },
  "errors.deadletterqueue.group.enable": {
    topic: "errors.deadletterqueue.group.enable",
    isTopicOnly: true,
    type: boolean,
    default: false,
    hasNoEffect: true,
    description: "Share groups write no dead letters.",
  },
  "message.format.version": {
    ...FORMAT,
    topic: "message.format.version",
    isTopicOnly: true,
    type: anyText,
    default: null,
  },
  "message.downconversion.enable": {
    ...FORMAT,
    topic: "message.downconversion.enable",
    isTopicOnly: true,
    type: boolean,
    default: null,
  },
  "message.timestamp.difference.max.ms": {
    topic: "message.timestamp.difference.max.ms",
    isTopicOnly: true,
    type: only(long(0), LONG_MAX, "give message.timestamp.before.max.ms and message.timestamp.after.max.ms instead"),
    default: null,
    hasNoEffect: true,
    description: "Kafka 4 has replaced it with a bound for each direction.",
  },
} as const;
