import type { Entry, Snapshot } from "./messages.ts";

/** The Raft log in memory: a snapshot, and the few entries after it. */
export class Entries {
  /** From the latest record that names any, whether or not that is committed. */
  voters: readonly string[] = [];

  constructor(public snapshot: Snapshot, private entries: Entry[]) {
    this.#findVoters();
  }

  get endOffset(): number {
    return this.snapshot.offset + this.entries.length;
  }

  get lastTerm(): number {
    return this.termBefore(this.endOffset)!;
  }

  /** The term of the entry that ends at `offset`, if this log can tell. */
  termBefore(offset: number): number | undefined {
    return offset === this.snapshot.offset ? this.snapshot.term : this.entries[offset - this.snapshot.offset - 1]?.term;
  }

  slice(offset: number, endOffset = this.endOffset): Entry[] {
    return this.entries.slice(offset - this.snapshot.offset, endOffset - this.snapshot.offset);
  }

  append(entry: Entry): void {
    this.entries.push(entry);
    this.voters = votersIn(entry) ?? this.voters;
  }

  truncate(offset: number): void {
    this.entries = this.slice(this.snapshot.offset, offset);
    this.#findVoters();
  }

  /** Keeps the entries after the snapshot if they continue it, and returns whether they do. */
  adopt(snapshot: Snapshot): boolean {
    const continues = this.termBefore(snapshot.offset) === snapshot.term;
    this.entries = continues ? this.slice(snapshot.offset) : [];
    this.snapshot = snapshot;
    this.#findVoters();
    return continues;
  }

  #findVoters(): void {
    this.voters = [this.snapshot, ...this.entries].map(votersIn).findLast(Boolean) ?? [];
  }
}

function votersIn({ records }: Entry): readonly string[] | undefined {
  return records.findLast((record) => record.kind === "voters")?.voters;
}
