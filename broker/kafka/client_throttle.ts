import type { Account, Quotas } from "../access/quotas.ts";

/**
 * One connection's standing with its quotas. As in KIP-219, a producer is told its delay at once, and its connection is then
 * muted for that long, so a client that ignores the delay gains nothing.
 */
export class ClientThrottle {
  #account?: Account;
  #principal = "";
  #clientId: string | null = null;
  #muted?: Promise<void>;
  #hasBeenMuted = false;

  constructor(private readonly quotas: Quotas, private readonly ended: AbortSignal) {}

  /** Set while no request may run. */
  get muted(): Promise<void> | undefined {
    return this.#muted;
  }

  accountOf(principal: string, clientId: string | null): Account {
    if (!this.#account || principal !== this.#principal || clientId !== this.#clientId) {
      this.#account = this.quotas.accountOf(principal, clientId ?? "");
      this.#principal = principal;
      this.#clientId = clientId;
    }
    return this.#account;
  }

  /**
   * Charges for a Produce. Muting cannot slow a client that connects anew for each one, so what was owed before a
   * connection's first mute is returned as `holdMs`, for which the reply should be kept back.
   */
  chargeWrite(account: Account, bytes: number, nowMs: number): { throttleTimeMs: number; holdMs: number } {
    const holdMs = this.#hasBeenMuted ? 0 : account.delayMs("producer_byte_rate");
    const throttleTimeMs = account.charge("producer_byte_rate", bytes, nowMs);
    if (throttleTimeMs > 0) {
      this.#hasBeenMuted = true;
      this.#muted = account.wait("producer_byte_rate", this.ended).then(() => this.#muted = undefined);
    }
    return { throttleTimeMs, holdMs };
  }
}
