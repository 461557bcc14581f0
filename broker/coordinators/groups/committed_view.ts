import { type OffsetEntry, partitionKeyOf, type StableOffsets } from "./offset_table.ts";
import type { CommittedOffset, OffsetKey } from "./records.ts";

interface Undo {
  readonly key: OffsetKey;
  readonly value: CommittedOffset | undefined;
}

/** A group's writes that have yet to be committed, oldest first, each with the value that it replaced. */
interface InFlight {
  undos: Undo[];
  /** How many at the front have been committed since. */
  doneCount: number;
  /** The oldest for each key. Made when somebody reads. */
  oldest: Map<string, Undo> | undefined;
}

/**
 * The offsets as of the high watermark: the appended ones, with the writes in flight undone. So each offset is held once.
 * `set` must be called with the same writes as `noteAppended`, in the same order.
 */
export class CommittedView implements StableOffsets {
  readonly #inFlight = new Map<string, InFlight>();
  #inFlightCount = 0;

  constructor(private readonly appended: StableOffsets) {}

  get inFlightCount(): number {
    return this.#inFlightCount;
  }

  hasInFlight(groupId: string): boolean {
    return this.#inFlight.has(groupId);
  }

  noteAppended(key: OffsetKey, before: CommittedOffset | undefined): void {
    const undo = { key, value: before };
    const inFlight = this.#inFlight.get(key.group);
    this.#inFlightCount++;
    if (!inFlight) return void this.#inFlight.set(key.group, { undos: [undo], doneCount: 0, oldest: undefined });
    inFlight.undos.push(undo);
    inFlight.oldest = undefined;
  }

  set({ group }: OffsetKey): void {
    const inFlight = this.#inFlight.get(group)!;
    this.#inFlightCount--;
    inFlight.oldest = undefined;
    if (++inFlight.doneCount === inFlight.undos.length) this.#inFlight.delete(group);
    else if (inFlight.doneCount > Math.max(64, inFlight.undos.length / 2)) {
      inFlight.undos = inFlight.undos.slice(inFlight.doneCount);
      inFlight.doneCount = 0;
    }
  }

  get(key: OffsetKey): CommittedOffset | undefined {
    const undo = this.#undosOf(key.group)?.get(partitionKeyOf(key));
    return undo ? undo.value : this.appended.get(key);
  }

  entriesOf(groupId: string): OffsetEntry[] {
    const entries = this.appended.entriesOf(groupId);
    const undos = this.#undosOf(groupId);
    if (!undos) return entries;
    return [
      ...entries.filter(({ key }) => !undos.has(partitionKeyOf(key))),
      ...undos.values().filter((undo): undo is OffsetEntry => undo.value !== undefined),
    ];
  }

  #undosOf(groupId: string): ReadonlyMap<string, Undo> | undefined {
    const inFlight = this.#inFlight.get(groupId);
    if (!inFlight) return undefined;
    return inFlight.oldest ??= new Map(
      inFlight.undos.slice(inFlight.doneCount).reverse().map((undo) => [partitionKeyOf(undo.key), undo]),
    );
  }
}
