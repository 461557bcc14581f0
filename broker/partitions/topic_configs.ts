import type { BrokerConfig, TopicConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import type { Image } from "../metadata/image.ts";
import type { Overrides, TopicState } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";

/** Stands for the overrides of every topic that has none. */
const NO_OVERRIDES: Overrides = {};

/** Each topic's settings on this node. They are the same object until they may have changed, and most topics share one. */
export class TopicConfigs {
  #byOverrides = new WeakMap<Overrides, TopicConfig>();

  constructor(private readonly config: BrokerConfig, private readonly nodeId: number) {}

  of(image: Image, topic: TopicState): TopicConfig {
    const isPlain = Object.keys(topic.overrides).length === 0 && !isInternalTopic(topic.name);
    return this.#byOverrides.getOrInsertComputed(
      isPlain ? NO_OVERRIDES : topic.overrides,
      () => topicConfig(this.config, image, this.nodeId, topic),
    );
  }

  /** Call when the defaults may have changed. */
  clear(): void {
    this.#byOverrides = new WeakMap();
  }
}
