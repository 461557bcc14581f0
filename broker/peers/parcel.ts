/**
 * Bytes that go to several peers are encrypted only once, under a random key that serves nothing else. Each link carries
 * a label, which is that key and the tag, in a frame under its own cipher, and then the same ciphertext.
 */
import type { Random } from "../../host/mod.ts";
import { concat } from "../../protocol/writer.ts";
import { Blocks } from "./blocks.ts";
import { Seal, TAG_BYTES } from "./seal.ts";

const KEY_BYTES = 32;
export const LABEL_BYTES = KEY_BYTES + TAG_BYTES;

interface SealedParcel {
  readonly label: Uint8Array;
  readonly ciphertext: Blocks;
}

export class Parcel {
  #sealed?: SealedParcel;

  /** `bytes` must stay unchanged until the parcel has been given to its last link. */
  constructor(readonly bytes: Uint8Array, private readonly random: Random) {}

  /** The caller must hold the ciphertext at once. It is made again if all its earlier holders have released it. */
  seal(): SealedParcel {
    if (this.#sealed && !this.#sealed.ciphertext.isEmpty) return this.#sealed;
    const key = this.random.bytes(KEY_BYTES);
    const ciphertext = new Blocks();
    const tag = new Seal(key, key).close([this.bytes], (piece) => ciphertext.add(piece));
    return this.#sealed = { label: concat([key, tag]), ciphertext };
  }
}

/** Undefined if the ciphertext is not the one that the label was made for. Overwrites it. */
export function openParcel(label: Uint8Array, ciphertext: Uint8Array): Uint8Array | undefined {
  const key = label.subarray(0, KEY_BYTES);
  return new Seal(key, key).open(ciphertext, label.subarray(KEY_BYTES));
}
