/**
 * When the memory for producers is scarce, InitProducerId is the place to refuse one. It has sent no batch yet, so no
 * client can answer the refusal by renumbering what is stored. Each client still gets a few ids, so that a script which is
 * a new producer at each run does not keep a till from restarting.
 */
import type { Clock } from "../../host/mod.ts";

export const IDS_PER_PERIOD = 5;
export const PERIOD_MS = 60 * 60_000;
const MAX_CLIENTS = 1000;
/** So that a script which is also a new client at each run leaves room for those on other boxes. */
const MAX_CLIENTS_PER_ADDRESS = 100;
const MAX_CLIENT_ID_LENGTH = 100;

export class ProducerIdRation {
  /** The ids given in this period, by address and client id. */
  readonly #counts = new Map<string, number>();
  readonly #clientCounts = new Map<string, number>();
  #periodEndMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Returns false if the client has had its part. */
  take(address: string, clientId: string | null): boolean {
    const nowMs = this.clock.monotonicMs();
    if (nowMs >= this.#periodEndMs) {
      this.#counts.clear();
      this.#clientCounts.clear();
      this.#periodEndMs = nowMs + PERIOD_MS;
    }
    const client = [address, clientId?.slice(0, MAX_CLIENT_ID_LENGTH)].join(" ");
    const count = this.#counts.get(client) ?? 0;
    if (count === IDS_PER_PERIOD || (count === 0 && !this.#addClientAt(address))) return false;
    this.#counts.set(client, count + 1);
    return true;
  }

  #addClientAt(address: string): boolean {
    const count = this.#clientCounts.get(address) ?? 0;
    if (count === MAX_CLIENTS_PER_ADDRESS || this.#counts.size === MAX_CLIENTS) return false;
    this.#clientCounts.set(address, count + 1);
    return true;
  }
}
