/** A node as a DNS-SD service (RFC 6763), in the shapes that multicast-dns sends and receives. */
import type { Address } from "../mod.ts";

const SERVICE = "_rivulet._tcp.local";
const TTL_SECONDS = 120;
/** A DNS label holds 63 bytes, and the rest of those are for the node's own suffix. */
const MAX_PREFIX_LENGTH = 48;

export interface Question {
  readonly name: string;
  readonly type: string;
}

export type DnsRecord =
  & { readonly name: string; readonly ttl: number; readonly flush?: boolean }
  & (
    | { readonly type: "A" | "PTR"; readonly data: string }
    | { readonly type: "SRV"; readonly data: { readonly target: string; readonly port: number } }
    | { readonly type: "TXT"; readonly data: readonly (string | Uint8Array)[] }
  );

export class Service {
  readonly question: Question = { name: SERVICE, type: "PTR" };
  readonly #instance: string;
  readonly #hostName: string;
  readonly #clusterText: string;

  constructor(cluster: string, private readonly port: number) {
    // Random, because cloned boxes share a host name, and the machine's own responder answers for that one.
    const label = `${cluster.replace(/\W/g, "-").slice(0, MAX_PREFIX_LENGTH)}-${crypto.randomUUID().slice(0, 8)}`;
    this.#instance = `${label}.${SERVICE}`;
    this.#hostName = `${label}.local`;
    this.#clusterText = `cluster=${cluster}`;
  }

  announcement(host: string, ttl = TTL_SECONDS): DnsRecord[] {
    return [
      { type: "PTR", name: SERVICE, ttl, data: this.#instance },
      { type: "SRV", name: this.#instance, ttl, flush: true, data: { target: this.#hostName, port: this.port } },
      { type: "TXT", name: this.#instance, ttl, flush: true, data: [this.#clusterText] },
      { type: "A", name: this.#hostName, ttl, flush: true, data: host },
    ];
  }

  farewell(host: string): DnsRecord[] {
    return this.announcement(host, 0);
  }

  answers({ name }: Question): boolean {
    return [SERVICE, this.#instance, this.#hostName].some((own) => own.toLowerCase() === name.toLowerCase());
  }

  /** The other node of this cluster that a packet announces, if any. It is where the packet came from, whatever it claims. */
  peerIn(records: readonly DnsRecord[], source: string): Address | undefined {
    const instance = records.find((record) =>
      record.type === "TXT" && record.name.endsWith(`.${SERVICE}`) && record.name !== this.#instance &&
      record.data.some((text) => String(text) === this.#clusterText)
    );
    const location = records.filter((record) => record.type === "SRV").find(({ name }) => name === instance?.name);
    return location?.ttl && location.data.port ? { host: source, port: location.data.port } : undefined;
  }
}
