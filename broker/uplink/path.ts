import type { RecordHeader } from "../../protocol/records.ts";

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const KEY = encoder.encode("rivulet-path");

/** The header that lists the clusters which a record has left, first to last, as in `shop-12@ID,ID`. */
export class Path {
  readonly #step: string;
  /** The headers of a record that had none. */
  readonly #first: readonly RecordHeader[];

  constructor(siteName: string | null, private readonly siteId: string, private readonly remoteId: string | null) {
    this.#step = siteName === null ? siteId : `${siteName}@${siteId}`;
    this.#first = [{ key: KEY, value: encoder.encode(this.#step) }];
  }

  /** Undefined for a record that has been at the remote, or has left here before. */
  extend(headers: readonly RecordHeader[]): readonly RecordHeader[] | undefined {
    if (headers.length === 0) return this.#first;
    const at = headers.findLastIndex(({ key }) => key.length === KEY.length && key.every((byte, i) => byte === KEY[i]));
    if (at < 0) return [...headers, ...this.#first];
    const steps = decoder.decode(headers[at].value ?? undefined).split(",").filter(Boolean);
    if (steps.some((step) => [this.siteId, this.remoteId].includes(step.slice(step.lastIndexOf("@") + 1)))) {
      return undefined;
    }
    return headers.with(at, { key: KEY, value: encoder.encode([...steps, this.#step].join()) });
  }
}
