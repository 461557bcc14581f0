/** The cryptography of the peer link. */
import { Buffer } from "node:buffer";
import process from "node:process";
import type { Random } from "../../host/mod.ts";
import { setInt64 } from "../../protocol/writer.ts";

/** Quick on boxes without AES or SHA instructions, and one key lasts for any amount of traffic. */
const ALGORITHM = "chacha20-poly1305";
export const TAG_BYTES = 16;
const OPTIONS = { authTagLength: TAG_BYTES };
const PIECE_BYTES = 96 * 1024;
const MIN_FREED_BYTES = 4096;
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

  /** Gives `send` a frame's content in pieces, each valid only during that call, and returns its tag. */
  close(parts: readonly Uint8Array[], send: (piece: Uint8Array) => void): Uint8Array {
    const cipher = crypto().createCipheriv(ALGORITHM, this.sendKey, nonce(this.#sent++), OPTIONS);
    for (const part of parts) transform(cipher, part, send);
    cipher.final();
    return cipher.getAuthTag();
  }

  /** Undefined if the frame is forged. Overwrites `content`. */
  open(content: Uint8Array, tag: Uint8Array): Uint8Array | undefined {
    const decipher = crypto().createDecipheriv(ALGORITHM, this.receiveKey, nonce(this.#received++), OPTIONS);
    try {
      decipher.setAuthTag(tag);
      transform(decipher, content, (piece, at) => content.set(piece, at));
      decipher.final();
      return content;
    } catch {
      return undefined;
    }
  }
}

/**
 * The cipher allocates all its output. Left to the garbage collector, that would pile up to tens of megabytes of cold
 * memory. In pieces that are freed at once, it goes through one buffer that stays in the processor's cache.
 */
function transform(
  cipher: { update(input: Uint8Array): Uint8Array },
  input: Uint8Array,
  take: (piece: Uint8Array, at: number) => void,
): void {
  for (let at = 0; at < input.length; at += PIECE_BYTES) {
    const piece = cipher.update(input.subarray(at, at + PIECE_BYTES));
    take(piece, at);
    const { buffer, length } = piece;
    if (length >= MIN_FREED_BYTES && length === buffer.byteLength) (buffer as ArrayBuffer).transfer(0);
  }
}

/** The cipher copies it. A new array this small would lie on V8's heap, and have to be moved off it for each frame. */
const nonceBytes = new Uint8Array(new ArrayBuffer(12));

function nonce(count: number): Uint8Array {
  setInt64(nonceBytes, 4, count);
  return nonceBytes;
}
