import type { Clock } from "../../host/mod.ts";

const WINDOW_MS = 60_000;
export const MAX_FAILURES_PER_USER = 10;
export const MAX_FAILURES_PER_ADDRESS = 100;
const MAX_ENTRIES = 10_000;

/**
 * Slows the guessing of passwords. Failures count against the address that they came from, so that nobody can lock a
 * user out from elsewhere. Clients often share an address, so one that has logged in before is spared the others' failures.
 */
export class LoginLimits {
  /** By address, and by address and user. */
  readonly #failures = new Map<string, { count: number; untilMs: number }>();
  readonly #familiar = new Map<string, true>();

  constructor(private readonly clock: Clock) {}

  isBlocked(host: string, user: string): boolean {
    const pair = pairOf(host, user);
    return this.#count(pair) >= MAX_FAILURES_PER_USER ||
      (this.#count(host) >= MAX_FAILURES_PER_ADDRESS && !this.#familiar.has(pair));
  }

  failed(host: string, user: string): void {
    for (const key of [host, pairOf(host, user)]) {
      const count = this.#count(key);
      const untilMs = count > 0 ? this.#failures.get(key)!.untilMs : this.clock.monotonicMs() + WINDOW_MS;
      remember(this.#failures, key, { count: count + 1, untilMs });
    }
  }

  succeeded(host: string, user: string): void {
    remember(this.#familiar, pairOf(host, user), true);
  }

  #count(key: string): number {
    const { count = 0, untilMs = 0 } = this.#failures.get(key) ?? {};
    return this.clock.monotonicMs() < untilMs ? count : 0;
  }
}

function pairOf(host: string, user: string): string {
  return `${host} ${user.slice(0, 256)}`;
}

function remember<Value>(entries: Map<string, Value>, key: string, value: Value): void {
  entries.delete(key);
  entries.set(key, value);
  if (entries.size > MAX_ENTRIES) entries.delete(entries.keys().next().value!);
}
