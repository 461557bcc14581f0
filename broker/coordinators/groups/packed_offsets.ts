/** The offsets of one shard's groups outside transactions, at 16 bytes each. */
import type { ShardMemory } from "./memory.ts";
import { bytesOfMetadata, type OffsetEntry, type StableOffsets } from "./offset_table.ts";
import { PartitionSlots, type SlotTopic } from "./partition_slots.ts";
import type { CommittedOffset, OffsetKey } from "./records.ts";

const ROW_BYTES = 16;
/** For a group's `Rows`, apart from the contents of its array. */
const ROWS_BYTES = 320;
const EPOCH_RANGE = 2 ** 32;
const NO_CELLS = new Float64Array();

export type OffsetVisitor = (topic: { name: string; id: string }, partition: number, offset: number) => void;

/** One group's offsets, sorted by slot. A row has two cells: the slot's number above the leader epoch, and the offset. */
class Rows {
  cells = NO_CELLS;
  count = 0;
  /** By slot number, where it is not empty. */
  metadata: Map<number, string> | undefined;
  /** Of the group's latest commit. No client can ask for that of each offset. */
  commitTimestamp = 0;

  slotAt(row: number): number {
    return Math.floor(this.cells[2 * row] / EPOCH_RANGE);
  }

  /** The row that has the slot, or where it belongs. */
  search(slot: number): number {
    const least = slot * EPOCH_RANGE;
    let low = 0;
    for (let high = this.count; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.cells[2 * middle] < least) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export class PackedOffsets implements StableOffsets {
  readonly #groups = new Map<string, Rows>();
  readonly #slots: PartitionSlots;
  #count = 0;

  constructor(private readonly memory: ShardMemory) {
    this.#slots = new PartitionSlots(memory);
  }

  get count(): number {
    return this.#count;
  }

  hasGroup(groupId: string): boolean {
    return this.#groups.has(groupId);
  }

  groupIds(): Iterable<string> {
    return this.#groups.keys();
  }

  /** Those in which any group has an offset. */
  topics(): IteratorObject<SlotTopic> {
    return this.#slots.topics();
  }

  get(key: OffsetKey): CommittedOffset | undefined {
    const rows = this.#groups.get(key.group);
    const row = rows ? this.#find(rows, key) : -1;
    return row < 0 ? undefined : this.#valueAt(rows!, row);
  }

  entriesOf(group: string): OffsetEntry[] {
    const rows = this.#groups.get(group);
    const entries: OffsetEntry[] = [];
    for (let row = 0; rows && row < rows.count; row++) {
      const { topic, partition } = this.#slots.at(rows.slotAt(row));
      entries.push({ key: { group, topic: topic.name, partition }, value: this.#valueAt(rows, row) });
    }
    return entries;
  }

  /** Like `entriesOf`, but makes no objects. */
  forEachOf(group: string, visit: OffsetVisitor): void {
    const rows = this.#groups.get(group);
    for (let row = 0; rows && row < rows.count; row++) {
      const { topic, partition } = this.#slots.at(rows.slotAt(row));
      visit(topic, partition, rows.cells[2 * row + 1]);
    }
  }

  /** Returns the value before. */
  set(key: OffsetKey, value: CommittedOffset | undefined): CommittedOffset | undefined {
    let rows = this.#groups.get(key.group);
    if (!rows) {
      if (!value) return undefined;
      this.#groups.set(key.group, rows = new Rows());
      this.memory.charge("stored", ROWS_BYTES);
    }
    let row = this.#find(rows, key);
    const before = row < 0 ? undefined : this.#valueAt(rows, row);
    const staysInRow = before && value && before.topicId === value.topicId;
    if (before && !staysInRow) this.#remove(rows, row);
    if (value) {
      if (!staysInRow) row = this.#insert(rows, this.#slots.acquire(key.topic, value.topicId, key.partition).number);
      const slot = rows.slotAt(row);
      rows.cells[2 * row] = slot * EPOCH_RANGE + (value.leaderEpoch >>> 0);
      rows.cells[2 * row + 1] = value.offset;
      rows.commitTimestamp = value.commitTimestamp;
      this.#setMetadata(rows, slot, value.metadata);
    } else if (rows.count === 0) {
      this.#groups.delete(key.group);
      this.memory.charge("stored", -ROWS_BYTES - rows.cells.byteLength);
    }
    return before;
  }

  /** About how many more bytes would be held after `set`. */
  growthOf(key: OffsetKey, { metadata }: CommittedOffset): number {
    const rows = this.#groups.get(key.group);
    const row = rows ? this.#find(rows, key) : -1;
    if (row < 0) return ROW_BYTES + bytesOfMetadata(metadata);
    return bytesOfMetadata(metadata) - bytesOfMetadata(rows!.metadata?.get(rows!.slotAt(row)) ?? "");
  }

  #find(rows: Rows, { topic, partition }: OffsetKey): number {
    for (const { slots } of this.#slots.topicsNamed(topic)) {
      const slot = slots.get(partition);
      if (!slot) continue;
      const row = rows.search(slot.number);
      if (row < rows.count && rows.slotAt(row) === slot.number) return row;
    }
    return -1;
  }

  #valueAt(rows: Rows, row: number): CommittedOffset {
    const slot = rows.slotAt(row);
    return {
      offset: rows.cells[2 * row + 1],
      leaderEpoch: (rows.cells[2 * row] - slot * EPOCH_RANGE) | 0,
      metadata: rows.metadata?.get(slot) ?? "",
      commitTimestamp: rows.commitTimestamp,
      topicId: this.#slots.at(slot).topic.id,
    };
  }

  #insert(rows: Rows, slot: number): number {
    if (2 * rows.count === rows.cells.length) this.#resize(rows);
    const row = rows.search(slot);
    rows.cells.copyWithin(2 * row + 2, 2 * row, 2 * rows.count++);
    rows.cells[2 * row] = slot * EPOCH_RANGE;
    this.#count++;
    return row;
  }

  #remove(rows: Rows, row: number): void {
    const slot = rows.slotAt(row);
    this.#setMetadata(rows, slot, "");
    this.#slots.release(this.#slots.at(slot));
    rows.cells.copyWithin(2 * row, 2 * row + 2, 2 * rows.count--);
    this.#count--;
    if (rows.count >= 8 && 4 * rows.count < rows.cells.length) this.#resize(rows);
  }

  /** Leaves little to spare, since a group soon stops growing. */
  #resize(rows: Rows): void {
    const cells = new Float64Array(2 * (rows.count + Math.max(8, rows.count >> 3)));
    cells.set(rows.cells.subarray(0, 2 * rows.count));
    this.memory.charge("stored", cells.byteLength - rows.cells.byteLength);
    rows.cells = cells;
  }

  #setMetadata(rows: Rows, slot: number, metadata: string): void {
    const before = rows.metadata?.get(slot) ?? "";
    if (metadata === before) return;
    this.memory.charge("stored", bytesOfMetadata(metadata) - bytesOfMetadata(before));
    if (metadata) (rows.metadata ??= new Map()).set(slot, metadata);
    else if (rows.metadata!.delete(slot) && rows.metadata!.size === 0) rows.metadata = undefined;
  }
}
