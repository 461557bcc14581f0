import { sleep } from "../../../host/async.ts";
import type { Clock } from "../../../host/mod.ts";

/** Transactions must go on even if the node that asked is never heard of again. */
const MAX_HOLD_MS = 5000;

interface Hold {
  /** Commits that are decided from this offset of the shard's log on must wait. */
  readonly offset: number;
  readonly release: AbortController;
  readonly ended: Promise<void>;
}

/** Keeps back a shard's commit markers for the moment in which a backup chooses where each log ends. */
export class CommitHolds {
  readonly #holds = new Map<string, Hold>();

  constructor(private readonly clock: Clock) {}

  /** Resolves when the hold has ended. */
  begin(id: string, offset: number): Promise<void> {
    const release = new AbortController();
    const ended = sleep(this.clock, MAX_HOLD_MS, release.signal).then(() => void this.#holds.delete(id));
    this.#holds.set(id, { offset, release, ended });
    return ended;
  }

  /** Returns whether it had lasted until now. */
  end(id: string): boolean {
    this.#holds.get(id)?.release.abort();
    return this.#holds.delete(id);
  }

  endAll(): void {
    for (const id of this.#holds.keys()) this.end(id);
  }

  /** What the commit that was decided at this offset must wait for. */
  before(offset: number): Promise<void>[] {
    return [...this.#holds.values()].filter((hold) => hold.offset <= offset).map(({ ended }) => ended);
  }
}
