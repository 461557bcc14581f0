/** The cryptography of the peer link. */
import { Buffer } from "node:buffer";
import process from "node:process";
import type { Random } from "../../host/mod.ts";
import { setInt64 } from "../../protocol/writer.ts";

/** Quick on boxes without AES or SHA instructions, and one key lasts for any amount of traffic. */
const ALGORITHM = "chacha20-poly1305";
export const TAG_BYTES = 16;
const OPTIONS = { authTagLength: TAG_BYTES };
/** What makes 32 bytes an X25519 key in PKCS #8. */
const PRIVATE_KEY_PREFIX = "302e020100300506032b656e04220420";

/** Loaded on first use, since a broker that runs alone never needs it. */
const crypto = () => process.getBuiltinModule("node:crypto");

export function hmac(key: string | Uint8Array, ...parts: (string | Uint8Array)[]): Uint8Array {
  const mac = crypto().createHmac("sha256", key);
  for (const part of parts) if (part.length > 0) mac.update(part);
  return mac.digest();
}

/** One end of an X25519 exchange. With it, a recording stays unreadable even to somebody who has the cluster secret. */
export function keyExchange(random: Random): { publicKey: string; agree(otherKey: string): Uint8Array } {
  const { createPrivateKey, createPublicKey, diffieHellman } = crypto();
  const key = Buffer.from(PRIVATE_KEY_PREFIX + random.bytes(32).toHex(), "hex");
  const privateKey = createPrivateKey({ key, format: "der", type: "pkcs8" });
  return {
    publicKey: createPublicKey(privateKey).export({ format: "jwk" }).x!,
    agree: (x) =>
      diffieHellman({
        privateKey,
        publicKey: createPublicKey({ key: { kty: "OKP", crv: "X25519", x }, format: "jwk" }),
      }),
  };
}

export type FrameCipher = Pick<Seal, "close" | "open">;
export type CipherFactory = (sendKey: Uint8Array, receiveKey: Uint8Array) => FrameCipher;

/**
 * Encrypts the frames of one connection. Each direction has its own key, and a frame's number is its nonce, so no frame can
 * be replayed or reflected.
 */
export class Seal {
  #sent = 0;
  #received = 0;

  constructor(private readonly sendKey: Uint8Array, private readonly receiveKey: Uint8Array) {}

  /** What to send for a frame's content, with the tag at the end. The caller owns it, and may reuse `parts` at once. */
  close(parts: readonly Uint8Array[]): Uint8Array[] {
    const cipher = crypto().createCipheriv(ALGORITHM, this.sendKey, nonce(this.#sent++), OPTIONS);
    const sent = parts.map((part) => cipher.update(part));
    cipher.final();
    return [...sent, cipher.getAuthTag()];
  }

  /** Undefined if the frame is forged. The caller owns the result. */
  open(content: Uint8Array, tag: Uint8Array): Uint8Array | undefined {
    const decipher = crypto().createDecipheriv(ALGORITHM, this.receiveKey, nonce(this.#received++), OPTIONS);
    try {
      decipher.setAuthTag(tag);
      const opened = decipher.update(content);
      decipher.final();
      // Not the `Buffer` itself, whose `slice` makes no copy.
      return new Uint8Array(opened.buffer, opened.byteOffset, opened.length);
    } catch {
      return undefined;
    }
  }
}

function nonce(count: number): Uint8Array {
  const bytes = new Uint8Array(12);
  setInt64(bytes, 4, count);
  return bytes;
}
