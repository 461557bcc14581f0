/** The settings that each topic can override. */
import { LONG_MAX } from "../../../protocol/schema.ts";
import { boolean, gzipLevel, int, listOf, long, oneOf, ratio } from "../value_types.ts";
import { DAY_MS, type Definitions, HOUR_MS, MIB, MINUTE_MS, segmentBytes } from "./definition.ts";

/** Kafka's default, and its greatest. */
const MAX_RECORD_BYTES = 2 ** 31 - 9;

export const PER_TOPIC_SETTINGS = {
  "message.max.bytes": {
    topic: "max.message.bytes",
    type: int(0),
    default: MIB + 12,
    description:
      "The largest record batch, after compression. It must also fit in socket.request.max.bytes and in memory.",
  },
  "log.message.timestamp.type": {
    topic: "message.timestamp.type",
    type: oneOf(["CreateTime", "LogAppendTime"]),
    default: "CreateTime",
    description: "Whether records keep the producer's timestamp or get the broker's.",
  },
  "log.message.timestamp.before.max.ms": {
    topic: "message.timestamp.before.max.ms",
    type: long(0),
    default: LONG_MAX,
    enforcedSince: 2,
    description: "Under CreateTime, how far behind the broker's clock a record's timestamp may be.",
  },
  "log.message.timestamp.after.max.ms": {
    topic: "message.timestamp.after.max.ms",
    type: long(0),
    default: LONG_MAX,
    enforcedSince: 2,
    description: "Under CreateTime, how far ahead of the broker's clock a record's timestamp may be.",
  },
  "max.decompressed.message.bytes": {
    topic: "max.decompressed.message.bytes",
    type: int(1, MAX_RECORD_BYTES),
    default: MAX_RECORD_BYTES,
    enforcedSince: 2,
    description: "The largest record in a batch that a producer has compressed.",
  },
  "log.segment.bytes": {
    topic: "segment.bytes",
    type: segmentBytes,
    default: 64 * MIB,
    description: "The size at which a new segment file is started. Retention deletes whole segments.",
  },
  "log.roll.ms": {
    topic: "segment.ms",
    type: long(1),
    default: 7 * DAY_MS,
    aliases: { "log.roll.hours": HOUR_MS },
    description: "The age at which a new segment file is started, even if the last is not full.",
  },
  "log.retention.ms": {
    topic: "retention.ms",
    type: long(-1),
    default: 7 * DAY_MS,
    aliases: { "log.retention.minutes": MINUTE_MS, "log.retention.hours": HOUR_MS },
    description: "How long records are kept. -1 means for ever.",
  },
  "log.retention.bytes": {
    topic: "retention.bytes",
    type: long(),
    default: -1,
    description: "The size of a partition beyond which its oldest segments are deleted. Below 0, there is no limit.",
  },
  "log.cleanup.policy": {
    topic: "cleanup.policy",
    type: listOf(oneOf(["delete", "compact"]), { mayBeEmpty: true }),
    default: ["delete"],
    description:
      "Whether old segments are deleted, or only the latest record of each key is kept, or both. Empty keeps all.",
  },
  "log.cleaner.delete.retention.ms": {
    topic: "delete.retention.ms",
    type: long(0),
    default: DAY_MS,
    description: "How long a tombstone stays after it was first compacted.",
  },
  "log.cleaner.min.compaction.lag.ms": {
    topic: "min.compaction.lag.ms",
    type: long(0),
    default: 0,
    description: "How long a record is safe from compaction.",
  },
  "log.cleaner.max.compaction.lag.ms": {
    topic: "max.compaction.lag.ms",
    type: long(1),
    default: LONG_MAX,
    description: "The age at which a record is compacted, however few others are waiting for that.",
  },
  "log.cleaner.min.cleanable.ratio": {
    topic: "min.cleanable.dirty.ratio",
    type: ratio,
    default: 0.5,
    description: "The share of a partition that must be new before it is compacted again.",
  },
  "compression.type": {
    topic: "compression.type",
    type: oneOf(["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    default: "producer",
    enforcedSince: 2,
    description: "The codec in which batches are stored. One that arrives in another is recompressed.",
  },
  "compression.gzip.level": {
    topic: "compression.gzip.level",
    type: gzipLevel,
    default: -1,
    description: "The level for recompressing to gzip. -1 means 6.",
  },
  "compression.lz4.level": {
    topic: "compression.lz4.level",
    type: int(1, 17),
    default: 9,
    description:
      "The level for recompressing to lz4. As in Kafka, 9 is the fastest, and the others search harder as they rise.",
  },
  "compression.zstd.level": {
    topic: "compression.zstd.level",
    type: int(-131072, 22),
    default: 3,
    description: "The level for recompressing to zstd.",
  },
  "min.insync.replicas": {
    topic: "min.insync.replicas",
    type: int(1),
    default: null,
    description: "The in-sync replicas that acks=all needs. Unset, 2 for a partition with three or more, else 1. " +
      "As in Kafka 4, it counts as no more than the partition has.",
  },
  "unclean.leader.election.enable": {
    topic: "unclean.leader.election.enable",
    type: boolean,
    default: false,
    description: "Lets a replica that is out of sync lead when no other runs, which loses the records that it lacks.",
  },
  "write.caching": {
    topic: "write.caching",
    type: boolean,
    default: false,
    description: "Acknowledges records before they are on disk, so that a power cut can lose them.",
  },
  "log.flush.interval.ms": {
    topic: "flush.ms",
    type: long(0),
    default: 5000,
    description: "Under write.caching, the longest that a record waits to be synced to disk.",
  },
  "log.flush.interval.messages": {
    topic: "flush.messages",
    type: long(1),
    default: LONG_MAX,
    description: "Under write.caching, the count of unsynced records at which a partition is synced to disk.",
  },
} as const satisfies Definitions;
