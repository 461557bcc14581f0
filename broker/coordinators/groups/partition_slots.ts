import type { ShardMemory } from "./memory.ts";

const SLOT_BYTES = 128;
const TOPIC_BYTES = 512;

export interface SlotTopic {
  readonly name: string;
  readonly id: string;
  /** By partition. */
  readonly slots: Map<number, Slot>;
}

export interface Slot {
  readonly number: number;
  readonly topic: SlotTopic;
  readonly partition: number;
  uses: number;
}

const NO_TOPICS: readonly SlotTopic[] = [];

/** Gives a small number to each partition that some group has an offset in, so that groups share its topic's name and id. */
export class PartitionSlots {
  /** A name has several topics while offsets of a deleted one remain. */
  readonly #topics = new Map<string, readonly SlotTopic[]>();
  readonly #slots: (Slot | undefined)[] = [];
  readonly #freeNumbers: number[] = [];

  constructor(private readonly memory: ShardMemory) {}

  at(number: number): Slot {
    return this.#slots[number]!;
  }

  topics(): IteratorObject<SlotTopic> {
    return this.#topics.values().flatMap((topics) => topics);
  }

  topicsNamed(name: string): readonly SlotTopic[] {
    return this.#topics.get(name) ?? NO_TOPICS;
  }

  acquire(name: string, id: string, partition: number): Slot {
    let topic = this.topicsNamed(name).find((topic) => topic.id === id);
    if (!topic) {
      topic = { name, id, slots: new Map() };
      this.#topics.set(name, [...this.topicsNamed(name), topic]);
      this.memory.charge("stored", TOPIC_BYTES);
    }
    let slot = topic.slots.get(partition);
    if (!slot) {
      slot = { number: this.#freeNumbers.pop() ?? this.#slots.length, topic, partition, uses: 0 };
      topic.slots.set(partition, this.#slots[slot.number] = slot);
      this.memory.charge("stored", SLOT_BYTES);
    }
    slot.uses++;
    return slot;
  }

  release(slot: Slot): void {
    if (--slot.uses > 0) return;
    const { number, topic, partition } = slot;
    this.#slots[number] = undefined;
    this.#freeNumbers.push(number);
    topic.slots.delete(partition);
    this.memory.charge("stored", -SLOT_BYTES);
    if (topic.slots.size > 0) return;
    const others = this.topicsNamed(topic.name).filter((other) => other !== topic);
    if (others.length > 0) this.#topics.set(topic.name, others);
    else this.#topics.delete(topic.name);
    this.memory.charge("stored", -TOPIC_BYTES);
  }
}
