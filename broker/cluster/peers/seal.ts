import process from "node:process";

export const TAG_BYTES = 32;

/** Loaded on first use, since a broker that runs alone never needs it. */
export function hmac(key: string | Uint8Array, ...parts: (string | Uint8Array)[]): Uint8Array {
  const mac = process.getBuiltinModule("node:crypto").createHmac("sha256", key);
  for (const part of parts) if (part.length > 0) mac.update(part);
  return mac.digest();
}

export function isSameTag(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && process.getBuiltinModule("node:crypto").timingSafeEqual(a, b);
}

/** Tags the frames of one connection. Each direction has its own key and count, so no frame can be replayed or reflected. */
export class Seal {
  #sent = 0;
  #received = 0;

  constructor(private readonly sendKey: Uint8Array, private readonly receiveKey: Uint8Array) {}

  tag(...parts: Uint8Array[]): Uint8Array {
    return hmac(this.sendKey, `${this.#sent++}:`, ...parts);
  }

  accepts(content: Uint8Array, tag: Uint8Array): boolean {
    return isSameTag(tag, hmac(this.receiveKey, `${this.#received++}:`, content));
  }
}
