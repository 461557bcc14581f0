/**
 * Keeps the log's level in step with `log.level`, which is stored in the metadata. Kafka's tools know it as the level of the
 * logger `root`. As in Kafka, a level that is set that way needs no controller, and is not stored.
 */
import type { Host, LogLevelName } from "../../host/mod.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { BROKER_SETTINGS } from "../config/settings.ts";
import { ConfigType } from "../config/value_types.ts";
import { brokerLayers, ConfigSource } from "../metadata/config_layers.ts";
import { type Image, requireVersion } from "../metadata/image.ts";
import type { ConfigEntry } from "./describe_configs.ts";

const ROOT = "root";
const KAFKAS_LEVELS: ReadonlyMap<string, LogLevelName> = new Map([
  ["TRACE", "debug"],
  ["DEBUG", "debug"],
  ["INFO", "info"],
  ["WARN", "warn"],
  ["ERROR", "error"],
  ["FATAL", "error"],
]);

interface LogLevelContext {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly metadata: Metadata;
  readonly nodeId: number;
}

interface LoggerEdit {
  readonly name: string;
  readonly value: string | null;
  readonly isSet: boolean;
}

export class LogLevel {
  /** The level and its source, since an override counts as a change even if it repeats the level below it. */
  #configured?: string;
  /** By Kafka's name for it. */
  #current: string;

  constructor(private readonly context: LogLevelContext) {
    this.#current = context.config.settings["log.level"].toUpperCase();
    context.metadata.onChange(() => this.#followSetting());
    this.#followSetting();
  }

  /** Throws unless a change of `log.level` would take effect. */
  requireSupport(image: Image): void {
    this.#requireOwnLogger();
    requireVersion(image, 2, "Changing log.level");
  }

  describe(broker: string): ConfigEntry[] {
    this.#requireSelf(broker);
    return [{
      name: ROOT,
      value: this.#current,
      readOnly: false,
      configSource: ConfigSource.Logger,
      isSensitive: false,
      synonyms: [],
      configType: ConfigType.Unknown,
      documentation: "The least severe events that are logged.",
    }];
  }

  alter(broker: string, edits: readonly LoggerEdit[], { validateOnly }: { validateOnly: boolean }): void {
    this.#requireSelf(broker);
    this.#requireOwnLogger();
    const levels = edits.map(levelIn);
    if (levels.length > 1) throw new KafkaError(ErrorCode.InvalidRequest, `The request names ${ROOT} more than once`);
    if (levels.length > 0 && !validateOnly) this.#set(levels[0]);
  }

  /** Whichever way the level was changed last prevails. */
  #followSetting(): void {
    const { config, metadata, nodeId } = this.context;
    const [{ source, value }] = brokerLayers(BROKER_SETTINGS.get("log.level")!, config, metadata.image, nodeId);
    const configured = `${source} ${value}`;
    if (configured === this.#configured) return;
    this.#configured = configured;
    this.#set((value as LogLevelName).toUpperCase());
  }

  #set(kafkasLevel: string): void {
    const { logger } = this.context.host;
    if (!logger.setLevel || kafkasLevel === this.#current) return;
    const level = KAFKAS_LEVELS.get(this.#current = kafkasLevel)!;
    // Whoever misses lines later must be able to see why, whatever the two levels are.
    logger.setLevel("info");
    logger.info(`The log level is now ${level}`);
    logger.setLevel(level);
  }

  #requireSelf(broker: string): void {
    const { nodeId } = this.context;
    if (broker === String(nodeId)) return;
    throw new KafkaError(ErrorCode.InvalidRequest, `This is broker ${nodeId}, not ${quote(broker)}; ask that broker`);
  }

  #requireOwnLogger(): void {
    if (this.context.host.logger.setLevel) return;
    throw new KafkaError(
      ErrorCode.InvalidRequest,
      "This broker is embedded, and its application decides what is logged",
    );
  }
}

function levelIn({ name, value, isSet }: LoggerEdit): string {
  if (name !== ROOT) {
    throw new KafkaError(ErrorCode.InvalidConfig, `There is no logger ${quote(name)}; Rivulet has only ${ROOT}`);
  }
  if (!isSet || value === null) {
    throw new KafkaError(ErrorCode.InvalidRequest, `The level of ${ROOT} can only be set, as in ${ROOT}=INFO`);
  }
  const level = value.trim().toUpperCase();
  if (KAFKAS_LEVELS.has(level)) return level;
  const levels = [...KAFKAS_LEVELS.keys()].join(", ");
  throw new KafkaError(ErrorCode.InvalidConfig, `Cannot use the level ${quote(value)}; give one of ${levels}`);
}
