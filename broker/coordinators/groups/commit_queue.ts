import type { ErrorCode } from "../../../protocol/errors.ts";
import type { MemberGeneration } from "./group.ts";
import type { OffsetEntry } from "./offset_table.ts";

/** About 100 KB of records, which keeps a batch well under the default `max.message.bytes`. */
const MAX_OFFSETS = 1000;

export interface Commit {
  readonly groupId: string;
  readonly sender: MemberGeneration;
  readonly offsets: readonly OffsetEntry[];
}

interface Round {
  /** By group. A second commit of a group must be planned against the first, and so goes into the next round. */
  readonly commits: Map<string, Commit>;
  readonly written: PromiseWithResolvers<Promise<ErrorCode>[]>;
  offsetCount: number;
}

/**
 * Gathers the commits that arrive together, so that they share one batch. It waits for no timer, but only for the
 * requests that have been read already. A commit is checked when it is written, so nothing can change in between.
 */
export class CommitQueue {
  #round?: Round;

  /** `write` gives the outcome of each commit, in their order. */
  constructor(private readonly write: (commits: readonly Commit[]) => Promise<ErrorCode>[]) {}

  async add(commit: Commit): Promise<ErrorCode> {
    if (this.#round?.commits.has(commit.groupId)) this.#flush();
    const round = this.#round ??= this.#newRound();
    const index = round.commits.size;
    round.commits.set(commit.groupId, commit);
    if ((round.offsetCount += commit.offsets.length) >= MAX_OFFSETS) this.#flush();
    return await (await round.written.promise)[index];
  }

  #newRound(): Round {
    Promise.resolve().then(() => this.#flush());
    return { commits: new Map(), written: Promise.withResolvers(), offsetCount: 0 };
  }

  #flush(): void {
    if (!this.#round) return;
    const { commits, written } = this.#round;
    this.#round = undefined;
    try {
      written.resolve(this.write([...commits.values()]));
    } catch (error) {
      written.reject(error);
    }
  }
}
