import { Coordinator, type Dependencies } from "../runtime/coordinator.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import { Shard } from "./shard.ts";

/** Keeps a shard of groups for each partition of `__consumer_offsets` that this broker leads. */
export class GroupCoordinator extends Coordinator<Shard> {
  readonly #subscription: Disposable;

  constructor(services: Dependencies) {
    const { settings } = services.config;
    super(services, {
      topic: OFFSETS_TOPIC,
      partitionCount: settings["offsets.topic.num.partitions"],
      segmentBytes: settings["offsets.topic.segment.bytes"],
      openShard: (partition, services) => new Shard(partition, services),
    });
    this.#subscription = services.metadata.onChange(() => {
      for (const shard of this.serving()) shard.followTopics();
    });
  }

  override close(): void {
    this.#subscription[Symbol.dispose]();
    super.close();
  }
}
