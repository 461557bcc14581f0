import type { ErrorCode } from "../../../protocol/errors.ts";

/** About 100 KB of records, which keeps a batch well under the default `max.message.bytes`. */
const MAX_OFFSETS = 1000;

interface QueuedCommit<Item> {
  readonly commit: Item;
  readonly resolve: (errorCode: ErrorCode) => void;
  readonly reject: (error: unknown) => void;
}

/**
 * Gathers the commits that arrive together, so that they share one batch. It waits for no timer, but only for the
 * requests that have been read already. A commit is checked when it is written, so nothing can change in between.
 */
export class CommitQueue<Item> {
  /** By key. A second commit with a key must be planned against the first, and so goes into the next batch. */
  readonly #queued = new Map<string, QueuedCommit<Item>>();
  #offsetCount = 0;

  /** `write` gives the outcome of each commit, in their order. `sizeOf` counts its records. */
  constructor(
    private readonly write: (commits: readonly Item[]) => Promise<ErrorCode>[],
    private readonly keyOf: (commit: Item) => string,
    private readonly sizeOf: (commit: Item) => number,
  ) {}

  add(commit: Item): Promise<ErrorCode> {
    const key = this.keyOf(commit);
    const { promise, resolve, reject } = Promise.withResolvers<ErrorCode>();
    if (this.#queued.has(key)) this.#flush();
    if (this.#queued.size === 0) Promise.resolve().then(() => this.#flush());
    this.#queued.set(key, { commit, resolve, reject });
    if ((this.#offsetCount += this.sizeOf(commit)) >= MAX_OFFSETS) this.#flush();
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
