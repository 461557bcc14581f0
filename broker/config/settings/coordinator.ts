/** Groups, their offsets, and transactions. */
import { int, listOf, oneOf } from "../value_types.ts";
import { GROUP_SETTINGS } from "./group_bounds.ts";
import { DAY_MS, type Definitions, MIB, MINUTE_MS, partitionCount, segmentBytes } from "./definition.ts";

export const COORDINATOR_SETTINGS = {
  "offsets.topic.num.partitions": {
    type: partitionCount,
    default: 3,
    description: "The partitions with which the topic of committed offsets is created.",
  },
  "offsets.topic.segment.bytes": {
    type: segmentBytes,
    default: 4 * MIB,
    description: "The segment size with which the topic of committed offsets is created.",
  },
  "offsets.retention.minutes": {
    type: int(1),
    default: 7 * 24 * 60,
    description: "How long a group that has no members and commits nothing keeps its offsets.",
  },
  "offset.metadata.max.bytes": {
    type: int(0),
    default: 4096,
    description: "The longest note that may be committed with an offset.",
  },
  "group.min.session.timeout.ms": {
    type: int(0),
    default: 6000,
    description: "The shortest session timeout that a consumer may ask for.",
  },
  "group.max.session.timeout.ms": {
    type: int(0),
    default: 30 * MINUTE_MS,
    description: "The longest session timeout that a consumer may ask for.",
  },
  "group.initial.rebalance.delay.ms": {
    type: int(0),
    default: 0,
    description: "How long an empty group waits for more members before its first rebalance.",
  },
  "group.max.size": {
    type: int(1),
    default: 1000,
    description: "The most members that a classic group may have.",
  },
  "group.consumer.session.timeout.ms": {
    type: int(1),
    default: 45_000,
    description: "How long a member with `group.protocol=consumer` may be silent before it loses its partitions.",
  },
  "group.consumer.heartbeat.interval.ms": {
    type: int(1),
    default: 1000,
    description: "How often such a member sends a heartbeat. A third of the session timeout, if that is less.",
  },
  "group.consumer.max.size": {
    type: int(1),
    default: 1000,
    description: "The most members that a group with `group.protocol=consumer` may have.",
  },
  "group.consumer.migration.policy": {
    type: oneOf(["bidirectional", "upgrade", "downgrade", "disabled"]),
    default: "bidirectional",
    description: "Which ways a group may [change protocol](groups.md#changing-protocol) while it has members.",
  },
  "group.consumer.assignors": {
    type: listOf(oneOf(["uniform", "range"])),
    default: ["uniform", "range"],
    description: "The assignors that such a group may use. The first is the default.",
  },
  ...GROUP_SETTINGS,

  "transaction.max.timeout.ms": {
    type: int(1),
    default: 15 * MINUTE_MS,
    description: "The longest transaction timeout that a producer may ask for.",
  },
  "transactional.id.expiration.ms": {
    type: int(1),
    default: 7 * DAY_MS,
    description: "How long a transactional id that is not used is remembered.",
  },
  "transaction.state.log.num.partitions": {
    type: partitionCount,
    default: 3,
    description: "The partitions with which the topic of transaction states is created.",
  },
  "transaction.state.log.segment.bytes": {
    type: segmentBytes,
    default: 4 * MIB,
    description: "The segment size with which the topic of transaction states is created.",
  },
} as const satisfies Definitions;
