import { Semaphore, sleep, whenAborted } from "../async.ts";
import { type Clock, errnoOf, messageOf, type UnresolvedName } from "../mod.ts";

/** With the 24 threads that syncs may take, this leaves some of Deno's 32 for reads. */
const MAX_CONCURRENT_LOOKUPS = 4;
/** A nameserver that is well answers sooner. After this, the last good answer is used. */
const FRESH_ANSWER_WAIT_MS = 200;
const MAX_NAMES = 256;
/** A name that nobody has asked for in this long is no longer anybody's problem. */
const INTEREST_MS = 120_000;
const RECHECK_MS = 5000;

interface Entry {
  /** The last good answer. */
  addresses?: readonly string[];
  /** Why the last look-up failed, if it did. */
  failure?: string;
  /** Resolves when the look-up that is under way has ended, well or badly. */
  pending?: Promise<void>;
  startedMs: number;
  wantedMs: number;
}

/**
 * Turns names into addresses without letting a nameserver harm the node. A look-up holds a thread of the pool that also
 * syncs the logs, and cannot be cancelled. So callers share one look-up for each name, few run at once, and an answer
 * that comes too late for its caller serves the next.
 */
export class Resolver {
  /** By name, least recently wanted first. */
  readonly #entries = new Map<string, Entry>();
  readonly #semaphore = new Semaphore(MAX_CONCURRENT_LOOKUPS);

  constructor(private readonly clock: Clock, private readonly lookUp: (name: string) => Promise<readonly string[]>) {}

  /** Rejects if the name has never resolved, and does not before `signal` aborts. */
  async resolve(name: string, signal: AbortSignal): Promise<readonly string[]> {
    const entry = this.#want(name);
    const ended = new AbortController();
    this.#refresh(name, entry).then(() => ended.abort());
    using _ = whenAborted(signal, () => ended.abort());
    const waitMs = entry.addresses ? entry.startedMs + FRESH_ANSWER_WAIT_MS - this.clock.monotonicMs() : Infinity;
    if (waitMs > 0) await sleep(this.clock, waitMs, ended.signal);
    if (entry.addresses) return entry.addresses;
    throw new Error(`the name does not resolve (${entry.failure ?? "the nameserver has not answered yet"})`);
  }

  /** Also looks them up again, since a name whose last good answer still works may not be asked for soon. */
  unresolvedNames(): UnresolvedName[] {
    const nowMs = this.clock.monotonicMs();
    return [...this.#entries].flatMap(([name, entry]) => {
      if (entry.failure === undefined || nowMs - entry.wantedMs > INTEREST_MS) return [];
      if (nowMs - entry.startedMs > RECHECK_MS) this.#refresh(name, entry);
      return [{ name, reason: entry.failure, lastAddresses: entry.addresses ?? [] }];
    });
  }

  #want(name: string): Entry {
    const entry = this.#entries.get(name) ?? { startedMs: 0, wantedMs: 0 };
    entry.wantedMs = this.clock.monotonicMs();
    this.#entries.delete(name);
    if (this.#entries.size >= MAX_NAMES) this.#entries.delete(this.#entries.keys().next().value!);
    this.#entries.set(name, entry);
    return entry;
  }

  #refresh(name: string, entry: Entry): Promise<void> {
    if (entry.pending) return entry.pending;
    entry.startedMs = this.clock.monotonicMs();
    return entry.pending = this.#semaphore.run(async () => {
      try {
        entry.addresses = await this.lookUp(name);
        entry.failure = undefined;
      } catch (error) {
        // Even "no such name" leaves the last answer, since that is what some routers say while their WAN is down.
        entry.failure = errnoOf(error) ?? messageOf(error);
      }
    }).finally(() => entry.pending = undefined);
  }
}
