/**
 * A log's segments, of which there is always one and only the last grows. Each change touches the files in an order that
 * `recovery.ts` can finish or undo after a power cut. The `Log` decides when one is safe, and runs one at a time.
 */
import type { StorageContext } from "./context.ts";
import { Segment } from "./segment.ts";
import type { Boundary, IndexEntry } from "./segment_index.ts";
import { setAside } from "./set_aside.ts";
import { moveStart } from "./start_marker.ts";

/** A place between two batches. */
export interface Cut {
  readonly segment: Segment;
  readonly boundary: Boundary;
}

export class SegmentList implements Disposable {
  readonly #segments: Segment[];

  /** `onTaken` is called as `replace` or `removeBefore` takes a segment from under its readers. */
  constructor(
    private readonly storage: StorageContext,
    private readonly directory: string,
    segments: Segment[],
    private readonly onTaken: () => void,
  ) {
    this.#segments = segments.slice(); // Without the room for growth, which most logs never need.
  }

  /** The same array throughout, so that a reader sees each change. */
  get segments(): readonly Segment[] {
    return this.#segments;
  }

  get active(): Segment {
    return this.#segments[this.#segments.length - 1];
  }

  /** The last that begins at or below `offset`, or else the first. */
  at(offset: number): Segment {
    return this.#segments.findLast(({ baseOffset }) => baseOffset <= offset) ?? this.#segments[0];
  }

  /** Whether these still lie one after another, and the next begins at `endOffset`. */
  hasRun(group: readonly Segment[], endOffset: number): boolean {
    const at = this.#segments.indexOf(group[0]);
    return at >= 0 && group.every((segment, i) => segment === this.#segments[at + i]) &&
      this.#segments[at + group.length]?.baseOffset === endOffset;
  }

  /** The caller syncs the directory. */
  roll(): void {
    this.active.flushIndex();
    this.#segments.push(Segment.create(this.storage.host.disk, this.directory, this.active.end.offset));
  }

  /** Where the batch that holds `offset` begins. */
  async findCut(offset: number): Promise<Cut> {
    const segment = this.at(offset);
    // Where the index knows the place, no batch is asked, since the one there may be damaged.
    const indexed = await segment.indexedBefore(offset);
    const boundary = indexed.offset === offset ? indexed : await segment.seek((boundary) => boundary.offset <= offset);
    return { segment, boundary };
  }

  /** Keeps a copy of what `truncate` would remove. */
  async setAsideFrom({ segment, boundary }: Cut): Promise<void> {
    for (const cut of this.#segments.slice(this.#segments.indexOf(segment))) {
      await setAside(this.storage, cut, cut === segment ? boundary.position : 0, cut.size, "cut");
    }
  }

  async truncate({ segment, boundary }: Cut): Promise<void> {
    while (this.active !== segment) await this.#segments.pop()!.remove();
    await segment.truncate(boundary);
  }

  /** Leaves one empty segment, which begins at `offset`. */
  async restartAt(offset: number): Promise<void> {
    const { disk } = this.storage.host;
    while (this.#segments.length > 1 && this.active.baseOffset >= offset) await this.#segments.pop()!.remove();
    if (this.active.baseOffset >= offset) await this.active.remove();
    // What lies before the offset goes last, or a crash could leave a log that ends there and gives its offsets out again.
    await moveStart(disk, this.directory, offset);
    const old = this.#segments.splice(0, Infinity, Segment.create(disk, this.directory, offset));
    for (const segment of old) if (segment.baseOffset < offset) await segment.remove();
    await disk.syncDirectory(this.directory);
  }

  /** Puts the synced file at `path` in the place of a run. The caller syncs the index of the segment that is returned. */
  async replace(group: readonly Segment[], path: string, entries: readonly IndexEntry[]): Promise<Segment> {
    const { disk } = this.storage.host;
    const [first, ...merged] = group;
    await first.dropIndex();
    for (const segment of group) segment[Symbol.dispose]();
    disk.rename(path, first.path);
    const adopted = Segment.adopt(disk, this.directory, first.baseOffset, entries);
    this.#segments.splice(this.#segments.indexOf(first), group.length, adopted);
    this.onTaken();
    await disk.syncDirectory(this.directory);
    for (const segment of merged) await segment.remove();
    return adopted;
  }

  async removeBefore(first: Segment): Promise<void> {
    // This also makes sure that the segment which becomes the first cannot vanish in a power cut.
    await moveStart(this.storage.host.disk, this.directory, first.baseOffset);
    while (this.#segments[0] !== first) {
      this.onTaken();
      await this.#segments.shift()!.remove();
    }
  }

  [Symbol.dispose](): void {
    for (const segment of this.#segments) segment[Symbol.dispose]();
  }
}
