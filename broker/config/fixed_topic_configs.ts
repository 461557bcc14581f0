import { ConfigType } from "./value_types.ts";
import { LONG_MAX_TEXT } from "./values.ts";

interface FixedConfig {
  readonly type: ConfigType;
  /** Null where no value describes what Rivulet does. */
  readonly value: string | null;
}

/**
 * Kafka's topic configs that cannot be changed in Rivulet. Tools often spell out every default, so each is accepted with
 * the one value that says what Rivulet does anyway.
 */
export const FIXED_TOPIC_CONFIGS: ReadonlyMap<string, FixedConfig> = new Map(Object.entries({
  "compression.gzip.level": { type: ConfigType.Int, value: "-1" },
  "compression.lz4.level": { type: ConfigType.Int, value: "9" },
  "compression.zstd.level": { type: ConfigType.Int, value: "3" },
  "errors.deadletterqueue.group.enable": { type: ConfigType.Boolean, value: "false" },
  "file.delete.delay.ms": { type: ConfigType.Long, value: "0" },
  "index.interval.bytes": { type: ConfigType.Int, value: null },
  "local.retention.bytes": { type: ConfigType.Long, value: "-2" },
  "local.retention.ms": { type: ConfigType.Long, value: "-2" },
  "max.decompressed.message.bytes": { type: ConfigType.Int, value: null },
  "message.downconversion.enable": { type: ConfigType.Boolean, value: "false" },
  "message.format.version": { type: ConfigType.String, value: null },
  "message.timestamp.after.max.ms": { type: ConfigType.Long, value: LONG_MAX_TEXT },
  "message.timestamp.before.max.ms": { type: ConfigType.Long, value: LONG_MAX_TEXT },
  "message.timestamp.difference.max.ms": { type: ConfigType.Long, value: LONG_MAX_TEXT },
  "preallocate": { type: ConfigType.Boolean, value: "false" },
  "remote.copy.lag.bytes": { type: ConfigType.Long, value: "-1" },
  "remote.copy.lag.ms": { type: ConfigType.Long, value: "0" },
  "remote.log.copy.disable": { type: ConfigType.Boolean, value: "false" },
  "remote.log.delete.on.disable": { type: ConfigType.Boolean, value: "false" },
  "remote.storage.enable": { type: ConfigType.Boolean, value: "false" },
  "segment.index.bytes": { type: ConfigType.Int, value: null },
  "segment.jitter.ms": { type: ConfigType.Long, value: "0" },
}));
