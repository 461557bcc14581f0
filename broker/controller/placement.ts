import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Image } from "../metadata/image.ts";
import { NodeLoad } from "../metadata/node_load.ts";

/** Throws unless the list could be a partition's replicas. */
export function checkReplicas(image: Image, replicas: readonly number[]): void {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidReplicaAssignment, message);
  if (replicas.length === 0) throw refuse("A partition is assigned no brokers");
  if (new Set(replicas).size < replicas.length) throw refuse("A partition is assigned the same broker twice");
  const ids = image.brokers.map(({ id }) => id);
  const unknownId = replicas.find((id) => !ids.includes(id));
  if (unknownId !== undefined) throw refuse(`The cluster has no broker ${unknownId}; it has ${ids.join(", ")}`);
}

/** Spreads replicas and preferred leaders evenly: over each topic first, and then over the whole cluster. */
export class Placement {
  readonly #load: NodeLoad;
  /** By topic name. A topic is counted when it is first asked about, so it must not have changed until then. */
  readonly #topicLoads = new Map<string, NodeLoad>();

  constructor(private readonly image: Image, private readonly isAvailable: (nodeId: number) => boolean) {
    this.#load = image.load();
  }

  /** Replicas for a new partition. Brokers that are away are used only if there are too few others. */
  place(topic: string, factor: number): number[] {
    const ids = this.image.brokers.map(({ id }) => id);
    if (factor < 1 || factor > ids.length) {
      throw new KafkaError(
        ErrorCode.InvalidReplicationFactor,
        `Replication factor ${factor} is not between 1 and the ${ids.length} broker(s) of this cluster`,
      );
    }
    const [leader] = this.#leastLoaded("leaders", topic, ids);
    const followers = this.#leastLoaded("replicas", topic, ids.filter((id) => id !== leader)).slice(0, factor - 1);
    return this.#arrange(topic, leader, followers);
  }

  /** Keeps `kept` of a partition's replicas, and adds up to `count` others that are able. */
  replace(topic: string, replicas: readonly number[], kept: readonly number[], count: number): number[] {
    const others = this.image.brokers.map(({ id }) => id).filter((id) =>
      !replicas.includes(id) && this.isAvailable(id)
    );
    this.#count(topic, replicas, -1);
    const chosen = [...kept, ...this.#leastLoaded("replicas", topic, others).slice(0, count)];
    const [leader] = this.#leastLoaded("leaders", topic, chosen);
    return this.#arrange(topic, leader, chosen.filter((id) => id !== leader));
  }

  /** The second replica leads when the first is lost, so it varies among a node's partitions to spread that load. */
  #arrange(topic: string, leader: number, followers: readonly number[]): number[] {
    const turns = (id: number) => this.#load.seconds(leader, id);
    const replicas = [leader, ...followers.toSorted((a, b) => turns(a) - turns(b))];
    this.#count(topic, replicas, 1);
    return replicas;
  }

  #leastLoaded(role: "leaders" | "replicas", topic: string, ids: readonly number[]): number[] {
    const inTopic = this.#loadOf(topic);
    const measures = [
      (id: number) => this.isAvailable(id) ? 0 : 1,
      (id: number) => inTopic[role](id),
      (id: number) => this.#load[role](id),
      // Of two that are otherwise level, the one that is due to lead next will get that replica anyway.
      (id: number) => role === "leaders" ? inTopic.replicas(id) : -inTopic.leaders(id),
    ];
    return ids.toSorted((a, b) => measures.reduce((order, measure) => order || measure(a) - measure(b), 0));
  }

  #count(topic: string, replicas: readonly number[], sign: 1 | -1): void {
    for (const load of [this.#load, this.#loadOf(topic)]) load.count({ replicas }, sign);
  }

  #loadOf(topic: string): NodeLoad {
    return this.#topicLoads.getOrInsertComputed(topic, () => {
      const load = new NodeLoad();
      for (const state of this.image.topics.get(topic)?.partitions ?? []) load.count(state, 1);
      return load;
    });
  }
}
