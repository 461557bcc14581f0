import { NodeLoad } from "./node_load.ts";
import { OverlayMap } from "./overlay_map.ts";
import type { PartitionState, TopicState } from "./records.ts";

/** A node that missed more deletions than this sets those topics' directories aside instead of deleting them. */
const REMEMBERED_DELETIONS = 10_000;

type Index = Map<string, TopicState> | OverlayMap<string, TopicState>;

/** An image's topics, with the sums and indexes that spare a decision from visiting them all. */
export class TopicTable {
  readonly byName: Index;
  readonly byId: Index;
  readonly load: NodeLoad;
  partitionCount: number;
  deletedIds: Set<string>;
  forwardedAtDeletion: Map<string, readonly number[]>;
  /** Only the topics with a dot in their name, by that name with underscores instead. */
  readonly #dotted: Index;
  #sharesDeletions: boolean;

  /** With a `base` it starts as that table, which it leaves alone, and is valid until that one changes. */
  constructor(base?: TopicTable) {
    this.byName = base ? new OverlayMap(base.byName) : new Map();
    this.byId = base ? new OverlayMap(base.byId) : new Map();
    this.#dotted = base ? new OverlayMap(base.#dotted) : new Map();
    this.load = base?.load.copy() ?? new NodeLoad();
    this.partitionCount = base?.partitionCount ?? 0;
    this.deletedIds = base?.deletedIds ?? new Set();
    this.forwardedAtDeletion = base?.forwardedAtDeletion ?? new Map();
    this.#sharesDeletions = base !== undefined;
  }

  /** A topic whose name differs from this at most in '.' and '_'. */
  collidingWith(name: string): TopicState | undefined {
    return this.byName.get(undotted(name)) ?? this.#dotted.get(undotted(name));
  }

  set(topic: TopicState): void {
    this.#recount(this.byId.get(topic.id)?.partitions ?? [], topic.partitions);
    this.byName.set(topic.name, topic);
    this.byId.set(topic.id, topic);
    if (topic.name.includes(".")) this.#dotted.set(undotted(topic.name), topic);
  }

  delete(id: string, forwardedOffsets?: readonly number[]): void {
    const topic = this.byId.get(id);
    if (topic) {
      this.#recount(topic.partitions, []);
      this.byName.delete(topic.name);
      this.byId.delete(id);
      if (this.#dotted.get(undotted(topic.name)) === topic) this.#dotted.delete(undotted(topic.name));
    }
    if (this.#sharesDeletions) {
      this.deletedIds = new Set(this.deletedIds);
      this.forwardedAtDeletion = new Map(this.forwardedAtDeletion);
      this.#sharesDeletions = false;
    }
    this.deletedIds.add(id);
    if (forwardedOffsets) this.forwardedAtDeletion.set(id, forwardedOffsets);
    if (this.deletedIds.size > REMEMBERED_DELETIONS) {
      const [oldest] = this.deletedIds;
      this.deletedIds.delete(oldest);
      this.forwardedAtDeletion.delete(oldest);
    }
  }

  #recount(before: readonly PartitionState[], after: readonly PartitionState[]): void {
    this.partitionCount += after.length - before.length;
    for (let index = 0; index < Math.max(before.length, after.length); index++) {
      const [old, state] = [before.at(index), after.at(index)];
      if (old?.replicas === state?.replicas && old?.reassignment === state?.reassignment) continue;
      if (old) this.load.count(old, -1);
      if (state) this.load.count(state, 1);
    }
  }
}

function undotted(name: string): string {
  return name.replaceAll(".", "_");
}
