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

interface QueuedCommit {
  readonly commit: Commit;
  readonly resolve: (errorCode: ErrorCode) => void;
  readonly reject: (error: unknown) => void;
}

/**
 * Gathers the commits that arrive together, so that they share one batch. It waits for no timer, but only for the
 * requests that have been read already. A commit is checked when it is written, so nothing can change in between.
 */
export class CommitQueue {
  /** By group. A second commit of a group must be planned against the first, and so goes into the next batch. */
  readonly #queued = new Map<string, QueuedCommit>();
  #offsetCount = 0;

  /** `write` gives the outcome of each commit, in their order. */
  constructor(private readonly write: (commits: readonly Commit[]) => Promise<ErrorCode>[]) {}

  add(commit: Commit): Promise<ErrorCode> {
    const { promise, resolve, reject } = Promise.withResolvers<ErrorCode>();
    if (this.#queued.has(commit.groupId)) this.#flush();
    if (this.#queued.size === 0) Promise.resolve().then(() => this.#flush());
    this.#queued.set(commit.groupId, { commit, resolve, reject });
    if ((this.#offsetCount += commit.offsets.length) >= MAX_OFFSETS) this.#flush();
    return promise;
  }

  #flush(): void {
    if (this.#queued.size === 0) return;
    const queued = [...this.#queued.values()];
    this.#queued.clear();
    this.#offsetCount = 0;
    try {
      const outcomes = this.write(queued.map(({ commit }) => commit));
      queued.forEach(({ resolve, reject }, i) => outcomes[i].then(resolve, reject));
    } catch (error) {
      for (const { reject } of queued) reject(error);
    }
  }
}
