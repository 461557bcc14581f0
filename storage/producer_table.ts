/**
 * The producers of one partition in one buffer, since objects take many times the room. A row for each producer grows from
 * the front, in order of arrival, and cells for its batches and its last marker grow from the back. Cells are numbered from
 * the end, starting at 1, so the two parts can be joined or moved apart without changing a link.
 */

export interface StoredBatch {
  readonly baseSequence: number;
  readonly baseOffset: number;
  readonly nextOffset: number;
  readonly maxTimestamp: number;
  readonly leaderEpoch: number;
}

export interface StoredMarker {
  readonly offset: number;
  readonly timestamp: number;
  readonly coordinatorEpoch: number;
}

export interface ProducerState {
  readonly id: number;
  readonly epoch: number;
  /** In running time, since a record's timestamp is whatever its client says. */
  readonly lastSeenMs: number;
  /** Those of this epoch, of which there are none yet if a marker began it. */
  readonly batches: readonly StoredBatch[];
  readonly lastMarker?: StoredMarker;
}

/** How a checkpoint names a snapshot of a table, and tells that it is intact. */
export interface SnapshotName {
  readonly offset: number;
  /** Where the rows end, and the cells begin. Each part has its own CRC-32C. */
  readonly rowBytes: number;
  readonly crcs: readonly [rows: number, cells: number];
}

/** The snapshots that add up to a table's unchanged rows. */
interface Base {
  /** Oldest first. There are none until the newest is durable. */
  names: readonly SnapshotName[];
}

/** As many as a producer may have in flight, and so may retry. */
const BATCHES_PER_LEADER = 5;
/**
 * That limit is for each connection. While batches wait for a leader that has fallen silent, the Java client sends any
 * number to its successor, and only then retries them. So the last batches of earlier leaders are kept as well.
 */
const REMEMBERED_BATCHES = 3 * BATCHES_PER_LEADER;

/** Positions in the buffer's head, in a row and in a cell. They are also the format of a producer snapshot. */
const Head = { rowCount: 0, freeCell: 4, markerCount: 8, bytes: 12 } as const;
const Row = { id: 0, lastSeenMs: 8, epoch: 16, hasChanged: 18, newestBatch: 20, marker: 24, bytes: 28 } as const;
const Cell = { offset: 0, timestamp: 8, epoch: 16, sequence: 20, span: 24, older: 28, bytes: 32 } as const;
const NO_CELL = 0;
/** So few are searched without an index. */
const MAX_UNINDEXED = 8;
const MAX_INDEX_LOAD = 0.75;
/** Room for one more producer's batches, so that a table of one is allocated once. */
const SPARE_BYTES = BATCHES_PER_LEADER * Cell.bytes;
/** What a buffer and its view take besides their content. */
const BUFFER_OVERHEAD_BYTES = 240;
const EMPTY = new DataView(new ArrayBuffer(Head.bytes));

/** The position of a producer's row, which holds until the next `retain`. */
export type ProducerRow = number;

export class ProducerTable {
  #base?: Base;
  #view: DataView<ArrayBuffer> = EMPTY;
  #rowsEnd: number = Head.bytes;
  #cellCount = 0;
  /** Rows by the hash of their id, with linear probing. */
  #index?: Int32Array;

  /** Takes over the joined `parts` of a table. */
  static decode(buffer: ArrayBuffer): ProducerTable {
    const table = new ProducerTable();
    table.#view = new DataView(buffer);
    table.#rowsEnd += table.size * Row.bytes;
    table.#cellCount = (buffer.byteLength - table.#rowsEnd) / Cell.bytes;
    table.#reindex();
    return table;
  }

  static of(states: Iterable<ProducerState>): ProducerTable {
    const table = new ProducerTable();
    for (const state of states) table.put(state);
    return table;
  }

  get base(): readonly SnapshotName[] {
    return this.#base?.names ?? [];
  }

  /** Call when taking a snapshot, and fill in the result later. From here on, only what changes anew counts as changed. */
  rebase(): Base {
    for (const row of this.rows()) this.#view.setUint8(row + Row.hasChanged, 0);
    return this.#base = { names: [] };
  }

  /** How many producers have a marker. */
  get markerCount(): number {
    return this.#int(Head.markerCount);
  }

  get size(): number {
    return this.#int(Head.rowCount);
  }

  get #usedBytes(): number {
    return this.#rowsEnd + this.#cellCount * Cell.bytes;
  }

  get memoryBytes(): number {
    if (this.#view === EMPTY) return 0;
    return this.#view.byteLength + BUFFER_OVERHEAD_BYTES +
      (this.#index ? this.#index.byteLength + BUFFER_OVERHEAD_BYTES : 0);
  }

  /** Valid until the next change. */
  parts(): Uint8Array[] {
    const { buffer } = this.#view;
    return [new Uint8Array(buffer, 0, this.#rowsEnd), new Uint8Array(buffer, this.#at(this.#cellCount))];
  }

  find(id: number): ProducerRow | undefined {
    if (this.#index) return this.#index[this.#slotOf(this.#index, id)] || undefined;
    for (let row: number = Head.bytes; row < this.#rowsEnd; row += Row.bytes) if (this.id(row) === id) return row;
  }

  rows(isWanted: (row: ProducerRow) => boolean = () => true): ProducerRow[] {
    const rows = [];
    for (let row: number = Head.bytes; row < this.#rowsEnd; row += Row.bytes) if (isWanted(row)) rows.push(row);
    return rows;
  }

  id(row: ProducerRow): number {
    return this.#float(row + Row.id);
  }

  epoch(row: ProducerRow): number {
    return this.#view.getInt16(row + Row.epoch, true);
  }

  lastSeenMs(row: ProducerRow): number {
    return this.#float(row + Row.lastSeenMs);
  }

  hasChanged(row: ProducerRow): boolean {
    return this.#view.getUint8(row + Row.hasChanged) === 1;
  }

  /** -1 if there is none. */
  lastBatchOffset(row: ProducerRow): number {
    return this.#offsetOf(this.#int(row + Row.newestBatch));
  }

  /** -1 if there is none. */
  lastMarkerOffset(row: ProducerRow): number {
    return this.#offsetOf(this.#int(row + Row.marker));
  }

  lastBatch(row: ProducerRow): StoredBatch | undefined {
    const cell = this.#int(row + Row.newestBatch);
    return cell === NO_CELL ? undefined : this.#batch(cell);
  }

  findBatch(row: ProducerRow, baseSequence: number, span: number): StoredBatch | undefined {
    for (let cell = this.#int(row + Row.newestBatch); cell !== NO_CELL; cell = this.#older(cell)) {
      const at = this.#at(cell);
      if (this.#int(at + Cell.sequence) === baseSequence && this.#span(at) === span) return this.#batch(cell);
    }
  }

  state(row: ProducerRow): ProducerState {
    const batches = [];
    for (let cell = this.#int(row + Row.newestBatch); cell !== NO_CELL; cell = this.#older(cell)) {
      batches.push(this.#batch(cell));
    }
    const markerCell = this.#int(row + Row.marker);
    const marker = markerCell === NO_CELL ? undefined : this.#batch(markerCell);
    return {
      id: this.id(row),
      epoch: this.epoch(row),
      lastSeenMs: this.lastSeenMs(row),
      batches: batches.reverse(),
      lastMarker: marker &&
        { offset: marker.baseOffset, timestamp: marker.maxTimestamp, coordinatorEpoch: marker.leaderEpoch },
    };
  }

  /** Notes a write, and adds the producer if need be. Another epoch ends its batches. */
  touch(id: number, epoch: number, lastSeenMs: number): ProducerRow {
    const row = this.find(id) ?? this.#addRow(id);
    if (this.epoch(row) !== epoch) this.#clearBatches(row);
    this.#view.setInt16(row + Row.epoch, epoch, true);
    this.#setFloat(row + Row.lastSeenMs, lastSeenMs);
    this.#view.setUint8(row + Row.hasChanged, 1);
    return row;
  }

  /** Takes the place of the oldest of this leader's batches, or of all, if there are enough. */
  addBatch(row: ProducerRow, batch: StoredBatch): void {
    let link = row + Row.newestBatch;
    for (let count = 1, cell; (cell = this.#int(link)) !== NO_CELL; count++) {
      const at = this.#at(cell);
      const isLeadersOldest = count === BATCHES_PER_LEADER && this.#int(at + Cell.epoch) === batch.leaderEpoch;
      if (isLeadersOldest || count === REMEMBERED_BATCHES) {
        this.#unlink(link);
        break;
      }
      link = at + Cell.older;
    }
    this.#pushBatch(row, batch);
  }

  setMarker(row: ProducerRow, { offset, timestamp, coordinatorEpoch }: StoredMarker): void {
    if (this.#int(row + Row.marker) !== NO_CELL) this.#unlink(row + Row.marker);
    else this.#setInt(Head.markerCount, this.markerCount + 1);
    this.#setInt(row + Row.marker, this.#addCell(offset, timestamp, coordinatorEpoch));
  }

  put({ id, epoch, lastSeenMs, batches, lastMarker }: ProducerState): ProducerRow {
    const row = this.touch(id, epoch, lastSeenMs);
    this.#clearBatches(row);
    for (const batch of batches) this.#pushBatch(row, batch);
    if (lastMarker) this.setMarker(row, lastMarker);
    return row;
  }

  /**
   * Drops all other producers, and gives their memory back. A start may find them in a snapshot, and drops them again. But
   * one that has changed since must not come back as it was, so that takes a full snapshot.
   */
  retain(isKept: (row: ProducerRow) => boolean): void {
    const kept = new ProducerTable();
    for (const row of this.rows()) {
      if (isKept(row)) {
        const keptRow = kept.put(this.state(row));
        kept.#view.setUint8(keptRow + Row.hasChanged, Number(this.hasChanged(row)));
      } else if (this.hasChanged(row)) this.#base = undefined;
    }
    this.#replaceView(kept.#view);
    this.#rowsEnd = kept.#rowsEnd;
    this.#cellCount = kept.#cellCount;
    this.#index = kept.#index;
  }

  #addRow(id: number): ProducerRow {
    this.#reserve(Row.bytes);
    const row = this.#rowsEnd;
    this.#rowsEnd += Row.bytes;
    this.#setInt(Head.rowCount, this.size + 1);
    this.#setFloat(row + Row.id, id);
    const index = this.#index;
    if (index && this.size <= MAX_INDEX_LOAD * index.length) index[this.#slotOf(index, id)] = row;
    else this.#reindex();
    return row;
  }

  #reindex(): void {
    if (this.size <= MAX_UNINDEXED) return;
    const index = this.#index = new Int32Array(2 ** Math.ceil(Math.log2(this.size / MAX_INDEX_LOAD)));
    for (const row of this.rows()) index[this.#slotOf(index, this.id(row))] = row;
  }

  /** The slot that has the id, or else the free one where it belongs. */
  #slotOf(index: Int32Array, id: number): number {
    const mask = index.length - 1;
    let slot = Math.imul(id ^ (id / 2 ** 32), 0x9e3779b1) >>> Math.clz32(mask);
    while (index[slot] !== 0 && this.id(index[slot]) !== id) slot = (slot + 1) & mask;
    return slot;
  }

  #pushBatch(row: ProducerRow, { baseSequence, baseOffset, nextOffset, maxTimestamp, leaderEpoch }: StoredBatch): void {
    const cell = this.#addCell(baseOffset, maxTimestamp, leaderEpoch);
    const at = this.#at(cell);
    this.#setInt(at + Cell.sequence, baseSequence);
    this.#setInt(at + Cell.span, nextOffset - baseOffset);
    this.#setInt(at + Cell.older, this.#int(row + Row.newestBatch));
    this.#setInt(row + Row.newestBatch, cell);
  }

  #clearBatches(row: ProducerRow): void {
    while (this.#int(row + Row.newestBatch) !== NO_CELL) this.#unlink(row + Row.newestBatch);
  }

  #addCell(offset: number, timestamp: number, epoch: number): number {
    let cell = this.#int(Head.freeCell);
    if (cell === NO_CELL) {
      this.#reserve(Cell.bytes);
      cell = ++this.#cellCount;
    } else this.#setInt(Head.freeCell, this.#older(cell));
    const at = this.#at(cell);
    this.#setFloat(at + Cell.offset, offset);
    this.#setFloat(at + Cell.timestamp, timestamp);
    this.#setInt(at + Cell.epoch, epoch);
    this.#setInt(at + Cell.older, NO_CELL);
    return cell;
  }

  /** Moves the cell that the field at `link` names to the list of free ones. */
  #unlink(link: number): void {
    const cell = this.#int(link);
    this.#setInt(link, this.#older(cell));
    this.#setInt(this.#at(cell) + Cell.older, this.#int(Head.freeCell));
    this.#setInt(Head.freeCell, cell);
  }

  /** It grows by only a sixteenth, since the partitions of a topic tend to grow at the same moment. */
  #reserve(bytes: number): void {
    const neededBytes = this.#usedBytes + bytes;
    if (neededBytes <= this.#view.byteLength) return;
    const [rows, cells] = this.parts();
    const grown = new Uint8Array(neededBytes + Math.max(SPARE_BYTES, neededBytes >> 4));
    grown.set(rows);
    grown.set(cells, grown.length - cells.length);
    this.#replaceView(new DataView(grown.buffer));
  }

  #replaceView(view: DataView<ArrayBuffer>): void {
    // This frees it now, which the collector would do much later.
    if (this.#view !== EMPTY) this.#view.buffer.transfer(0);
    this.#view = view;
  }

  #batch(cell: number): StoredBatch {
    const at = this.#at(cell);
    const baseOffset = this.#float(at + Cell.offset);
    return {
      baseSequence: this.#int(at + Cell.sequence),
      baseOffset,
      nextOffset: baseOffset + this.#span(at),
      maxTimestamp: this.#float(at + Cell.timestamp),
      leaderEpoch: this.#int(at + Cell.epoch),
    };
  }

  #offsetOf(cell: number): number {
    return cell === NO_CELL ? -1 : this.#float(this.#at(cell) + Cell.offset);
  }

  #older(cell: number): number {
    return this.#int(this.#at(cell) + Cell.older);
  }

  #span(at: number): number {
    return this.#int(at + Cell.span) >>> 0;
  }

  #at(cell: number): number {
    return this.#view.byteLength - cell * Cell.bytes;
  }

  #int(position: number): number {
    return this.#view.getInt32(position, true);
  }

  #float(position: number): number {
    return this.#view.getFloat64(position, true);
  }

  #setInt(position: number, value: number): void {
    this.#view.setInt32(position, value, true);
  }

  #setFloat(position: number, value: number): void {
    this.#view.setFloat64(position, value, true);
  }
}
