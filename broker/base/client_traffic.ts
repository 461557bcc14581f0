/** Who writes and reads how much. Clients choose their own ids, so only the busiest are remembered. */
import type { Clock } from "../../host/mod.ts";
import * as is from "./shape.ts";

const MAX_CLIENTS = 500;
/** A rate is taken over the current window and the one before it. */
const WINDOW_MS = 15_000;

export const ClientRates = is.object({
  user: is.string,
  clientId: is.string,
  bytesInPerSecond: is.number,
  bytesOutPerSecond: is.number,
  /** Whether a quota has held it back lately. */
  isThrottled: is.boolean,
});
export type ClientRates = is.Infer<typeof ClientRates>;

class Window {
  bytesIn = 0;
  bytesOut = 0;
  isThrottled = false;
}

export class ClientUsage {
  /** Once this is set, whoever has kept the object asks for another. */
  isForgotten = false;
  #current = new Window();
  #previous = new Window();
  #startMs: number;

  constructor(readonly user: string, readonly clientId: string, nowMs: number) {
    this.#startMs = nowMs;
  }

  count(direction: "bytesIn" | "bytesOut", bytes: number, isThrottled: boolean, nowMs: number): void {
    this.#advance(nowMs);
    this.#current[direction] += bytes;
    this.#current.isThrottled ||= isThrottled;
  }

  ratesAt(nowMs: number): ClientRates {
    this.#advance(nowMs);
    const [current, previous] = [this.#current, this.#previous];
    const seconds = (WINDOW_MS + nowMs - this.#startMs) / 1000;
    return {
      user: this.user,
      clientId: this.clientId,
      bytesInPerSecond: Math.ceil((current.bytesIn + previous.bytesIn) / seconds),
      bytesOutPerSecond: Math.ceil((current.bytesOut + previous.bytesOut) / seconds),
      isThrottled: current.isThrottled || previous.isThrottled,
    };
  }

  forget(): void {
    this.isForgotten = true;
  }

  #advance(nowMs: number): void {
    if (nowMs - this.#startMs < WINDOW_MS) return;
    const passed = Math.floor((nowMs - this.#startMs) / WINDOW_MS);
    this.#previous = passed === 1 ? this.#current : new Window();
    this.#current = new Window();
    this.#startMs += passed * WINDOW_MS;
  }
}

export class ClientTraffic {
  readonly #byClient = new Map<string, ClientUsage>();
  #last?: ClientUsage;

  constructor(private readonly clock: Clock) {}

  /** Each HTTP request asks, and mostly for the same client as the last. */
  of(user: string, clientId: string): ClientUsage {
    const last = this.#last;
    return last?.user === user && last.clientId === clientId ? last : this.#last = this.#find(user, clientId);
  }

  get busiest(): ClientRates[] {
    const nowMs = this.clock.monotonicMs();
    return busiestOf(Array.from(this.#byClient.values(), (usage) => usage.ratesAt(nowMs)));
  }

  #find(user: string, clientId: string): ClientUsage {
    const key = JSON.stringify([user, clientId]);
    const known = this.#byClient.get(key);
    if (known) return known;
    const nowMs = this.clock.monotonicMs();
    if (this.#byClient.size >= MAX_CLIENTS) {
      for (const usage of dropLesserHalf(this.#byClient, (it) => totalOf(it.ratesAt(nowMs)))) usage.forget();
    }
    // These are copies, since a slice of a string keeps all of it alive.
    const names: [string, string] = JSON.parse(key);
    return this.#byClient.getOrInsert(key, new ClientUsage(...names, nowMs));
  }
}

/** The ten with the most traffic, in order. */
export function busiestOf<Rates extends ClientRates>(clients: readonly Rates[]): Rates[] {
  return clients.filter((it) => totalOf(it) > 0 || it.isThrottled).sort((a, b) => totalOf(b) - totalOf(a)).slice(0, 10);
}

/** Makes room in a table for many entries at once, so that a flood of new keys costs little for each. */
export function dropLesserHalf<Value>(table: Map<string, Value>, weightOf: (value: Value) => number): Value[] {
  const lesser = Array.from(table, ([key, value]) => ({ key, value, weight: weightOf(value) }))
    .sort((a, b) => a.weight - b.weight).slice(0, table.size >> 1);
  for (const { key } of lesser) table.delete(key);
  return lesser.map(({ value }) => value);
}

function totalOf({ bytesInPerSecond, bytesOutPerSecond }: ClientRates): number {
  return bytesInPerSecond + bytesOutPerSecond;
}
