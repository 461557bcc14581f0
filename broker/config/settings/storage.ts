/** How topics are made, and how their logs are looked after. */
import { boolean, int, long } from "../value_types.ts";
import { DAY_MS, type Definitions, MIB, MINUTE_MS, partitionCount } from "./definition.ts";

export const STORAGE_SETTINGS = {
  "auto.create.topics.enable": {
    type: boolean,
    default: true,
    description: "Whether a topic is created when a client first uses it.",
  },
  "delete.topic.enable": {
    type: boolean,
    default: true,
    description: "Whether topics can be deleted.",
  },
  "num.partitions": {
    type: partitionCount,
    default: 1,
    description: "The partitions of a topic that is created without a count.",
  },
  "default.replication.factor": {
    type: int(1, 32767),
    default: null,
    description: "The replicas of a topic that is created without a count. Unset, one on each broker, up to three.",
  },
  "log.retention.check.interval.ms": {
    type: long(1),
    default: 5 * MINUTE_MS,
    description: "How often expired segments are looked for.",
  },
  "log.cleaner.enable": {
    type: boolean,
    default: true,
    description: "Whether topics are compacted as their cleanup.policy asks. Internal topics always are.",
  },
  "log.cleaner.backoff.ms": {
    type: long(1),
    default: 15_000,
    description: "How often partitions that need compacting are looked for.",
  },
  "log.cleaner.dedupe.buffer.size": {
    type: long(64 * 1024),
    default: 24 * MIB,
    description:
      "The most memory for the keys of one pass of compaction; memory.max.bytes may allow less. More keys take more passes.",
  },
  "log.journal.max.bytes": {
    type: int(0),
    default: 64 * MIB,
    description:
      "How large each directory's journal may grow under load, up to 1/64 of the disk. Below 32 KiB there is none, and each partition syncs for itself.",
  },
  "log.scrub.interval.ms": {
    type: long(1),
    default: DAY_MS,
    description: "How often a search of all stored records for damage starts.",
  },
  "log.scrub.bytes.per.second": {
    type: long(1),
    default: 2 * MIB,
    description: "How fast that search reads.",
  },
  "producer.id.expiration.ms": {
    type: int(1),
    default: DAY_MS,
    description: "How long a partition remembers an idempotent producer that has stopped writing to it.",
  },
  "http.idempotency.key.expiration.ms": {
    type: int(1),
    default: DAY_MS,
    description: "How long a partition remembers an `Idempotency-Key`. Give all nodes the same.",
  },
} as const satisfies Definitions;
