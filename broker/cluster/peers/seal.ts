import process from "node:process";
import { isSameSecret } from "../../../protocol/scram.ts";

/** Loaded on first use, since a broker that runs alone never needs it. */
export function hmac(key: string | Uint8Array, ...parts: (string | Uint8Array)[]): Uint8Array {
  const mac = process.getBuiltinModule("node:crypto").createHmac("sha256", key);
  for (const part of parts) if (part.length > 0) mac.update(part);
  return mac.digest();
}

/** Guards the frames of one connection. Each direction has its own key and count, so no frame can be replayed or reflected. */
export interface FrameSeal {
  readonly tagBytes: number;
  /** What to send for a frame's content, with the tag at the end. */
  close(parts: readonly Uint8Array[]): Uint8Array[];
  /** Undefined if the frame is forged. May overwrite `content`. */
  open(content: Uint8Array, tag: Uint8Array): Uint8Array | undefined;
}

/** Leaves the frames readable. */
export class Seal implements FrameSeal {
  readonly tagBytes = 32;
  #sent = 0;
  #received = 0;

  constructor(private readonly sendKey: Uint8Array, private readonly receiveKey: Uint8Array) {}

  close(parts: readonly Uint8Array[]): Uint8Array[] {
    return [...parts, hmac(this.sendKey, `${this.#sent++}:`, ...parts)];
  }

  open(content: Uint8Array, tag: Uint8Array): Uint8Array | undefined {
    return isSameSecret(tag, hmac(this.receiveKey, `${this.#received++}:`, content)) ? content : undefined;
  }
}
