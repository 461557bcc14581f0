/** The part of the table of settings that is about share groups, and about the bounds on the configs of groups. */
import { int, listOf, oneOf, type ValueType } from "../value_types.ts";
import { HOUR_MS } from "./definition.ts";

function bound(end: "least" | "most", config: string, fallback: number, type: ValueType<number> = int(1)) {
  return { type, default: fallback, description: `The ${end} that a group's \`${config}\` may be set to.` };
}

export const GROUP_SETTINGS = {
  "group.consumer.min.session.timeout.ms": bound("least", "consumer.session.timeout.ms", 45_000),
  "group.consumer.max.session.timeout.ms": bound("most", "consumer.session.timeout.ms", 60_000),
  "group.consumer.min.heartbeat.interval.ms": bound("least", "consumer.heartbeat.interval.ms", 5000),
  "group.consumer.max.heartbeat.interval.ms": bound("most", "consumer.heartbeat.interval.ms", 15_000),

  "group.share.session.timeout.ms": {
    type: int(1),
    default: 45_000,
    description: "How long a member of a share group may be silent before it is removed.",
  },
  "group.share.min.session.timeout.ms": bound("least", "share.session.timeout.ms", 45_000),
  "group.share.max.session.timeout.ms": bound("most", "share.session.timeout.ms", 60_000),
  "group.share.heartbeat.interval.ms": {
    type: int(1),
    default: 5000,
    description: "How often such a member sends a heartbeat. A third of the session timeout, if that is less.",
  },
  "group.share.min.heartbeat.interval.ms": bound("least", "share.heartbeat.interval.ms", 5000),
  "group.share.max.heartbeat.interval.ms": bound("most", "share.heartbeat.interval.ms", 15_000),
  "group.share.max.size": {
    type: int(1, 1000),
    default: 200,
    description: "The most members that a share group may have.",
  },
  "group.share.assignors": {
    type: listOf(oneOf(["simple"])),
    default: ["simple"],
    description: "The assignor of share groups, of which there is one.",
  },
  "group.share.record.lock.duration.ms": {
    type: int(1000, HOUR_MS),
    default: 30_000,
    description: "How long a member has to acknowledge a record before it is delivered again.",
  },
  "group.share.min.record.lock.duration.ms": bound("least", "share.record.lock.duration.ms", 15_000, int(1000, 30_000)),
  "group.share.max.record.lock.duration.ms": bound(
    "most",
    "share.record.lock.duration.ms",
    60_000,
    int(30_000, HOUR_MS),
  ),
  "group.share.delivery.count.limit": {
    type: int(2, 10),
    default: 5,
    description: "How many times a record is delivered to a share group before it is given up.",
  },
  "group.share.min.delivery.count.limit": bound("least", "share.delivery.count.limit", 2, int(2, 5)),
  "group.share.max.delivery.count.limit": bound("most", "share.delivery.count.limit", 10, int(5, 25)),
  "group.share.partition.max.record.locks": {
    type: int(100, 10_000),
    default: 2000,
    description: "The most records of one partition that a share group may have in flight.",
  },
  "group.share.min.partition.max.record.locks": bound("least", "share.partition.max.record.locks", 100, int(100, 2000)),
  "group.share.max.partition.max.record.locks": bound(
    "most",
    "share.partition.max.record.locks",
    4000,
    int(2000, 10_000),
  ),
  "group.share.max.share.sessions": {
    type: int(1),
    default: 2000,
    description: "The most share consumers that may fetch from this node at once.",
  },
} as const;
