/**
 * Holds clients to their byte rates, over Kafka and HTTP alike. Bytes are charged once they have been taken or read, and
 * the client then waits until its rate has paid for them. So a quota never refuses part of a request.
 */
import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { type ClientTraffic, type ClientUsage, dropLesserHalf } from "../base/client_traffic.ts";
import { TokenBucket } from "../base/token_bucket.ts";
import type { Image } from "../metadata/image.ts";
import { MAX_ENTITY_NAME_LENGTH, type Quota, quotaOf } from "../metadata/quotas.ts";
import type { QuotaKey } from "../metadata/records.ts";

/** A client that has been quiet may use this many seconds of its rate at once, as in Kafka's default window. */
const BURST_SECONDS = 10;
const MAX_DELAY_SECONDS = 300;
const MAX_BUCKETS = 2000;
/** How soon a client that waits notices that its quota has been raised. */
const RECHECK_MS = 1000;

interface Dependencies {
  readonly host: { readonly clock: Clock };
  readonly metadata: { readonly image: Image };
  readonly meters: { readonly clients: ClientTraffic };
}

export class Quotas {
  readonly #buckets = new Map<string, TokenBucket>();
  #image?: Image;
  #editCount = 0;
  #generation = 0;

  constructor(private readonly dependencies: Dependencies) {}

  /** Changes whenever a quota may have. */
  get generation(): number {
    const { image } = this.dependencies.metadata;
    if (image !== this.#image || image.editCount !== this.#editCount) this.#generation++;
    this.#image = image;
    this.#editCount = image.editCount;
    return this.#generation;
  }

  accountOf(principal: string, clientId: string): Account {
    // One character more than a quota can name, so that a longer name matches none.
    const cut = (name: string) => name.slice(0, MAX_ENTITY_NAME_LENGTH + 1);
    return new Account(this, this.dependencies, cut(principal.replace(/^User:/, "")), cut(clientId));
  }

  /** Returns the delay that is now owed. */
  take({ sharedBy, bytesPerSecond }: Quota, bytes: number): number {
    const nowMs = this.dependencies.host.clock.monotonicMs();
    let bucket = this.#buckets.get(sharedBy);
    if (!bucket) {
      if (bytes === 0) return 0;
      if (this.#buckets.size >= MAX_BUCKETS) dropLesserHalf(this.#buckets, (it) => it.refillMs(nowMs));
      this.#buckets.set(sharedBy, bucket = new TokenBucket(BURST_SECONDS, MAX_DELAY_SECONDS));
    }
    return bucket.take(bytes, bytesPerSecond, nowMs);
  }
}

/** One user with one client id. Keeping it from one request to the next spares the look-ups. */
export class Account {
  #usage?: ClientUsage;
  #generation = -1;
  #quotas?: Record<QuotaKey, Quota | undefined>;

  constructor(
    private readonly quotas: Quotas,
    private readonly dependencies: Dependencies,
    readonly user: string,
    readonly clientId: string,
  ) {}

  /** Cuts a read down to one second of the client's rate, so that its pauses are short. */
  limitRead(bytes: number): number {
    return Math.min(bytes, this.#quotaOf("consumer_byte_rate")?.bytesPerSecond ?? Infinity);
  }

  delayMs(key: QuotaKey): number {
    const quota = this.#quotaOf(key);
    return quota ? this.quotas.take(quota, 0) : 0;
  }

  /** Returns how long the client must now wait. */
  charge(key: QuotaKey, bytes: number, nowMs?: number): number {
    const quota = this.#quotaOf(key);
    const delayMs = quota ? this.quotas.take(quota, bytes) : 0;
    if (bytes === 0 && delayMs === 0) return 0;
    if (!this.#usage || this.#usage.isForgotten) {
      this.#usage = this.dependencies.meters.clients.of(this.user, this.clientId);
    }
    nowMs ??= this.dependencies.host.clock.monotonicMs();
    this.#usage.count(key === "producer_byte_rate" ? "bytesIn" : "bytesOut", bytes, delayMs > 0, nowMs);
    return delayMs;
  }

  /** Waits out what is owed now, or `maxMs`. What others who share the rate add meanwhile does not count, or it could starve. */
  async wait(key: QuotaKey, signal: AbortSignal, maxMs = Infinity): Promise<void> {
    const { clock } = this.dependencies.host;
    for (let leftMs = maxMs; !signal.aborted; leftMs -= RECHECK_MS) {
      leftMs = Math.min(leftMs, this.delayMs(key));
      if (leftMs <= 0) return;
      await sleep(clock, Math.min(leftMs, RECHECK_MS), signal);
    }
  }

  #quotaOf(key: QuotaKey): Quota | undefined {
    const { image } = this.dependencies.metadata;
    if (image.quotas.size === 0) return undefined;
    const { generation } = this.quotas;
    if (generation !== this.#generation) {
      this.#generation = generation;
      this.#quotas = {
        producer_byte_rate: quotaOf(image, "producer_byte_rate", this),
        consumer_byte_rate: quotaOf(image, "consumer_byte_rate", this),
      };
    }
    return this.#quotas![key];
  }
}
