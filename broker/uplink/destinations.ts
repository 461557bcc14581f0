/** Opens the remote topics that one session writes to. One that cannot be reached holds up only its own source. */
import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { TopicState, UplinkScope } from "../metadata/records.ts";
import { isInScope } from "../metadata/uplink_scope.ts";
import type { UplinkContext } from "./context.ts";
import type { RefusalTracker } from "./refusal_tracker.ts";
import type { Target } from "./remote_producer.ts";
import { openRemoteTopic, settingsOf, withNameSetting } from "./remote_topics.ts";
import type { Resend } from "./resend.ts";
import { TIMESTAMP_SETTINGS, type TimestampLimits, timestampLimitsOf } from "./timestamps.ts";

/** Room for the added header in a record that only just fits here. */
const HEADROOM_BYTES = 4096;
const MAX_BYTES = "max.message.bytes";

/** Where the records of a local topic go. */
export interface Destination {
  /** By remote partition. */
  readonly targets: readonly Target[];
  /** Of the local topic. If the remote has as many, a record keeps its partition, and otherwise goes by its key. */
  readonly partitionCount: number;
  readonly limits: TimestampLimits;
  /** Where the remote hides its policy, it is taken to be that of the local topic. */
  readonly isCompacted: boolean;
}

export class Destinations {
  /** By the id of the local topic, or its name if it has been deleted. */
  readonly #destinations = new Map<string, Destination>();

  constructor(
    private readonly context: Pick<UplinkContext, "config" | "host" | "metadata" | "nodeId">,
    private readonly client: Client,
    private readonly scope: UplinkScope,
    private readonly refusalTracker: RefusalTracker,
  ) {}

  /** Undefined unless `openTopic` has reached it. */
  of({ id }: TopicState): Destination | undefined {
    return this.#destinations.get(id);
  }

  async openTopic({ id, name, partitions }: TopicState): Promise<void> {
    const destination = await this.#open(name, partitions.length, id);
    if (destination) await this.#rejectIfOversized(id, [destination]);
  }

  /** Those of the dead letters from `offset` on, by the name of the local topic. Undefined if one cannot be reached. */
  async openForResend(resend: Resend, sourceId: string, offset: number): Promise<Map<string, Destination> | undefined> {
    if (!await this.#tryOrBackOff(sourceId, () => resend.readAhead(offset))) return undefined;
    const destinations = new Map<string, Destination>();
    for (const [name, partitionCount] of resend.partitionCounts) {
      if (!isInScope(this.scope, name)) continue;
      const destination = await this.#open(name, partitionCount, sourceId);
      if (!destination) return undefined;
      const catchUp = () => resend.latestValues.catchUp(name);
      if (destination.isCompacted && !await this.#tryOrBackOff(sourceId, catchUp)) return undefined;
      destinations.set(name, destination);
    }
    await this.#rejectIfOversized(sourceId, [...destinations.values()]);
    return destinations;
  }

  /** Holds the source up, and returns undefined, if the remote topic cannot be reached. */
  async #open(localName: string, leastPartitions: number, sourceId: string): Promise<Destination | undefined> {
    const { config, host, metadata, nodeId } = this.context;
    const local = metadata.image.topics.get(localName);
    const key = local?.id ?? localName;
    const partitionCount = Math.max(leastPartitions, local?.partitions.length ?? 0);
    if (this.#destinations.get(key)?.partitionCount !== partitionCount) {
      this.#destinations.delete(key);
      await this.#tryOrBackOff(sourceId, async () => {
        const name = config.settings["uplink.topic.prefix"] + localName;
        if (name === config.settings["uplink.progress.topic"]) {
          throw new KafkaError(
            ErrorCode.InvalidConfig,
            `${name} holds the progress; choose another uplink.progress.topic`,
          );
        }
        const ours = local && topicConfig(config, metadata.image, nodeId, local);
        const policy = ours?.["cleanup.policy"].join();
        const maxBytes = ours && String(Math.min(ours[MAX_BYTES] + HEADROOM_BYTES, INT_MAX));
        const wishes = Object.entries({
          "cleanup.policy": policy,
          [MAX_BYTES]: maxBytes,
          // The remote's default may be to stamp records anew.
          "message.timestamp.type": "CreateTime",
        }).flatMap(([key, value]) => value ? [{ configs: { [key]: value } }] : []);
        // Without compaction, the latest value of a key would expire.
        const configs: Record<string, string> = policy === "compact" ? { "cleanup.policy": policy } : {};
        const topic = await openRemoteTopic(this.client, host.logger, name, { partitionCount, configs, wishes })
          .catch((error) => Promise.reject(withNameSetting(error, "uplink.topic.prefix")));
        const targets = topic.leaders.map((_, index) => ({ topic, index }));
        const theirs = await settingsOf(topic, TIMESTAMP_SETTINGS);
        const isCompacted = (theirs ? theirs["cleanup.policy"] : policy)?.includes("compact") ?? false;
        this.#destinations.set(key, { targets, limits: timestampLimitsOf(theirs), partitionCount, isCompacted });
      });
    }
    return this.#destinations.get(key);
  }

  async #rejectIfOversized(sourceId: string, destinations: readonly Destination[]): Promise<void> {
    const { refusalTracker } = this;
    if (!refusalTracker.mayHaveOversizedRecord(sourceId) || destinations.length === 0) return;
    const all = await Promise.all(destinations.map(({ targets }) => settingsOf(targets[0].topic, [MAX_BYTES])));
    refusalTracker.rejectIfOversized(
      sourceId,
      Math.max(...all.map((settings) => Number(settings?.[MAX_BYTES] ?? Infinity))),
    );
  }

  /** Returns false if the step failed in a way that holds up only this source. */
  async #tryOrBackOff(sourceId: string, step: () => Promise<void>): Promise<boolean> {
    try {
      await step();
      return true;
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (error.code === ErrorCode.NetworkException) await this.client.metadata([]); // Throws if no broker answers.
      this.refusalTracker.backOff(sourceId, error);
      return false;
    }
  }
}
