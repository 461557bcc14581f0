import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Image } from "../metadata/image.ts";

/** Throws unless the list could be a partition's replicas. */
export function checkReplicas(image: Image, replicas: readonly number[]): void {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidReplicaAssignment, message);
  if (replicas.length === 0) throw refuse("A partition is assigned no brokers");
  if (new Set(replicas).size < replicas.length) throw refuse("A partition is assigned the same broker twice");
  const ids = image.brokers.map(({ id }) => id);
  const unknownId = replicas.find((id) => !ids.includes(id));
  if (unknownId !== undefined) throw refuse(`The cluster has no broker ${unknownId}; it has ${ids.join(", ")}`);
}

class Tally {
  readonly #counts = new Map<string, number>();

  of(...key: (string | number)[]): number {
    return this.#counts.get(key.join()) ?? 0;
  }

  add(amount: number, ...key: (string | number)[]): void {
    this.#counts.set(key.join(), this.of(...key) + amount);
  }
}

/** Spreads replicas and preferred leaders evenly: over each topic first, and then over the whole cluster. */
export class Placement {
  readonly #tally = new Tally();

  constructor(private readonly image: Image, private readonly isAvailable: (nodeId: number) => boolean) {
    for (const { name, partitions } of image.topics.values()) {
      for (const { replicas, reassignment } of partitions) this.#count(name, reassignment?.to ?? replicas, 1);
    }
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
    const [leader] = this.#leastLoaded("leader", topic, ids);
    const followers = this.#leastLoaded("replica", topic, ids.filter((id) => id !== leader)).slice(0, factor - 1);
    return this.#arrange(topic, leader, followers);
  }

  /** Keeps `kept` of a partition's replicas, and adds up to `count` others that are able. */
  replace(topic: string, replicas: readonly number[], kept: readonly number[], count: number): number[] {
    const others = this.image.brokers.map(({ id }) => id).filter((id) =>
      !replicas.includes(id) && this.isAvailable(id)
    );
    this.#count(topic, replicas, -1);
    const chosen = [...kept, ...this.#leastLoaded("replica", topic, others).slice(0, count)];
    const [leader] = this.#leastLoaded("leader", topic, chosen);
    return this.#arrange(topic, leader, chosen.filter((id) => id !== leader));
  }

  /** The second replica leads when the first is lost, so it varies among a node's partitions to spread that load. */
  #arrange(topic: string, leader: number, followers: readonly number[]): number[] {
    const turns = (id: number) => this.#tally.of("second", leader, id);
    const replicas = [leader, ...followers.toSorted((a, b) => turns(a) - turns(b))];
    this.#count(topic, replicas, 1);
    return replicas;
  }

  #leastLoaded(role: "leader" | "replica", topic: string, ids: readonly number[]): number[] {
    const measures = [
      (id: number) => this.isAvailable(id) ? 0 : 1,
      (id: number) => this.#tally.of(role, id, topic),
      (id: number) => this.#tally.of(role, id),
      // Of two that are otherwise level, the one that is due to lead next will get that replica anyway.
      (id: number) => role === "leader" ? this.#tally.of("replica", id, topic) : -this.#tally.of("leader", id, topic),
    ];
    return ids.toSorted((a, b) => measures.reduce((order, measure) => order || measure(a) - measure(b), 0));
  }

  #count(topic: string, replicas: readonly number[], amount: number): void {
    for (const [role, ids] of [["leader", replicas.slice(0, 1)], ["replica", replicas]] as const) {
      for (const id of ids) {
        this.#tally.add(amount, role, id);
        this.#tally.add(amount, role, id, topic);
      }
    }
    this.#tally.add(amount, "second", replicas[0], replicas[1]);
  }
}
