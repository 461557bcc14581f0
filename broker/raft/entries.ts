import type { Entry, RaftRecord, Snapshot } from "./messages.ts";

/** A node that has missed more controllers than this cannot tell whether its log is of the same history. */
const REMEMBERED_AUTHORS = 100;

/** The Raft log in memory: a snapshot, and the few entries after it. */
export class Entries<R extends RaftRecord> {
  /** From the latest record that names any, whether or not that is committed. */
  voters: readonly string[] = [];

  constructor(public snapshot: Snapshot<R>, private entries: Entry<R>[]) {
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

  /** The author of the entry that ends at `offset`, if it names one and this log can tell. */
  authorBefore(offset: number): string | undefined {
    const { snapshot, entries } = this;
    return offset <= snapshot.offset ? authorIn(snapshot, offset) : entries[offset - snapshot.offset - 1]?.author;
  }

  /** Whether the entry that ends at `offset` is the one with this term and author. */
  holds(offset: number, term: number, author: string | undefined): boolean {
    return this.termBefore(offset) === term && !areDifferent(this.authorBefore(offset), author);
  }

  slice(offset: number, endOffset = this.endOffset): Entry<R>[] {
    return this.entries.slice(offset - this.snapshot.offset, endOffset - this.snapshot.offset);
  }

  /** The snapshot that stands for the entries before `offset`, given the records that they add up to. */
  snapshotAt(offset: number, records: Snapshot<R>["records"]): Snapshot<R> {
    const authors = [...this.snapshot.authors ?? []];
    for (const [i, { author }] of this.slice(this.snapshot.offset, offset).entries()) {
      if (author !== authors.at(-1)?.author) authors.push({ offset: this.snapshot.offset + i, author });
    }
    return { offset, term: this.termBefore(offset)!, records, authors: authors.slice(-REMEMBERED_AUTHORS) };
  }

  append(entry: Entry<R>): void {
    this.entries.push(entry);
    this.voters = votersIn(entry) ?? this.voters;
  }

  truncate(offset: number): void {
    this.entries = this.slice(this.snapshot.offset, offset);
    this.#findVoters();
  }

  /** Keeps the entries after the snapshot if they continue it, and returns whether they do. */
  adopt(snapshot: Snapshot<R>, { mayContinue } = { mayContinue: true }): boolean {
    const continues = mayContinue && this.holds(snapshot.offset, snapshot.term, authorIn(snapshot, snapshot.offset));
    this.entries = continues ? this.slice(snapshot.offset) : [];
    this.snapshot = snapshot;
    this.#findVoters();
    return continues;
  }

  #findVoters(): void {
    this.voters = [this.snapshot, ...this.entries].map(votersIn).findLast(Boolean) ?? [];
  }
}

/** The author of the entry that ended at `offset`, if the snapshot remembers. */
export function authorIn({ authors }: Snapshot<unknown>, offset: number): string | undefined {
  return authors?.findLast((run) => run.offset < offset)?.author;
}

/** An author that is not known may be any. */
export function areDifferent(author: string | undefined, other: string | undefined): boolean {
  return author !== undefined && other !== undefined && author !== other;
}

function votersIn({ records }: Entry<RaftRecord>): readonly string[] | undefined {
  return records.findLast((record) => record.kind === "voters")?.voters;
}
