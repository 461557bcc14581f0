import { Buffer } from "node:buffer";
import process from "node:process";
import type { Random } from "../../../host/mod.ts";
import type { FrameSeal } from "./seal.ts";

/** Quick on boxes without AES instructions, and one key lasts for any amount of traffic. */
const ALGORITHM = "chacha20-poly1305";
const TAG_BYTES = 16;
/** What makes 32 bytes an X25519 key in PKCS #8. */
const PRIVATE_KEY_PREFIX = "302e020100300506032b656e04220420";

const crypto = () => process.getBuiltinModule("node:crypto");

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

/** Hides the frames as well. A frame's number is its nonce. */
export class CipherSeal implements FrameSeal {
  readonly tagBytes = TAG_BYTES;
  #sent = 0n;
  #received = 0n;

  constructor(private readonly sendKey: Uint8Array, private readonly receiveKey: Uint8Array) {}

  close(parts: readonly Uint8Array[]): Uint8Array[] {
    const cipher = crypto().createCipheriv(ALGORITHM, this.sendKey, nonce(this.#sent++), { authTagLength: TAG_BYTES });
    return [...parts.map((part) => cipher.update(part)), cipher.final(), cipher.getAuthTag()];
  }

  open(content: Uint8Array, tag: Uint8Array): Uint8Array | undefined {
    const options = { authTagLength: TAG_BYTES };
    const decipher = crypto().createDecipheriv(ALGORITHM, this.receiveKey, nonce(this.#received++), options);
    try {
      content.set(decipher.setAuthTag(tag).update(content));
      decipher.final();
      return content;
    } catch {
      return undefined;
    }
  }
}

function nonce(count: bigint): Uint8Array {
  const bytes = new Uint8Array(12);
  new DataView(bytes.buffer).setBigUint64(4, count);
  return bytes;
}
