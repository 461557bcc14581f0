import { replicaBytes, settingBytes, topicBytes } from "./footprint.ts";
import { NodeLoad } from "./node_load.ts";
import { type ForkableMap, OverlayMap } from "./overlay_map.ts";
import type { TopicState } from "./records.ts";

/** A node that missed more deletions than this sets those topics' directories aside instead of deleting them. */
const REMEMBERED_DELETIONS = 10_000;

type Index = ForkableMap<string, TopicState>;

/** An image's topics, with the sums and indexes that spare a decision from visiting them all. */
export class TopicTable {
  readonly byName: Index;
  readonly byId: Index;
  readonly load: NodeLoad;
  /** By node id. A partition that is being moved takes memory in both places. */
  readonly replicaBytes: Map<number, number>;
  /** What every node holds of the topics, and of their overrides. */
  topicBytes: number;
  overridesBytes: number;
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
    this.replicaBytes = new Map(base?.replicaBytes);
    this.topicBytes = base?.topicBytes ?? 0;
    this.overridesBytes = base?.overridesBytes ?? 0;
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
    this.#recount(this.byId.get(topic.id), topic);
    this.byName.set(topic.name, topic);
    this.byId.set(topic.id, topic);
    if (topic.name.includes(".")) this.#dotted.set(undotted(topic.name), topic);
  }

  delete(id: string, forwardedOffsets?: readonly number[]): void {
    const topic = this.byId.get(id);
    if (topic) {
      this.#recount(topic, undefined);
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

  #recount(before: TopicState | undefined, after: TopicState | undefined): void {
    if (before) this.#count(before, after, -1);
    if (after) this.#count(after, before, 1);
  }

  /** Leaves out the partitions that are placed just as in `other`, since those would cancel out. */
  #count(topic: TopicState, other: TopicState | undefined, sign: 1 | -1): void {
    this.partitionCount += sign * topic.partitions.length;
    this.topicBytes += sign * topicBytes(topic);
    if (topic.overrides !== other?.overrides) this.overridesBytes += sign * settingBytes(topic.overrides);
    topic.partitions.forEach((state, index) => {
      const twin = other?.partitions[index];
      if (twin?.replicas === state.replicas && twin.reassignment === state.reassignment) return;
      this.load.count(state, sign);
      const bytes = sign * replicaBytes(topic.name, state);
      for (const id of state.replicas) this.replicaBytes.set(id, (this.replicaBytes.get(id) ?? 0) + bytes);
    });
  }
}

function undotted(name: string): string {
  return name.replaceAll(".", "_");
}
