/**
 * The group coordinator. Each `GroupShard` keeps the committed offsets, the HTTP readers and the groups of one partition
 * of `__consumer_offsets`. Each type of group has a folder (classic/, consumer/ for KIP-848, share/) with a state
 * machine that does no I/O and a manager that drives it. group.ts has their interfaces, and group_types.ts lists them.
 *
 * An id belongs to one type of group at a time. A share group never changes its type, and migration.ts changes that of
 * the others while they have members. Clients are shown only offsets that are committed in the log, and a member hears of
 * an assignment only once that is committed too.
 */
import type { MemoryBudget } from "../../base/memory_budget.ts";
import { Coordinator, type CoordinatorDependencies } from "../runtime/coordinator.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import type { GroupDependencies } from "./group.ts";
import { GroupMemory } from "./memory.ts";
import { GroupShard } from "./shard.ts";

/** Keeps a shard of groups for each partition of `__consumer_offsets` that this broker leads. */
export class GroupCoordinator extends Coordinator<GroupShard> {
  readonly #subscription: Disposable;

  constructor(dependencies: CoordinatorDependencies & GroupDependencies & { readonly memory: MemoryBudget }) {
    const { settings } = dependencies.config;
    const memory = new GroupMemory(dependencies.memory.shares.groups);
    super(dependencies, {
      topic: OFFSETS_TOPIC,
      partitionCount: settings["offsets.topic.num.partitions"],
      segmentBytes: settings["offsets.topic.segment.bytes"],
      openShard: (partition, host) => new GroupShard(partition, { ...dependencies, host }, memory),
    });
    this.#subscription = dependencies.metadata.onChange(() => {
      for (const shard of this.serving()) shard.followTopics();
    });
  }

  override close(): void {
    this.#subscription[Symbol.dispose]();
    super.close();
  }
}
