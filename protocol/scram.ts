/** The arithmetic of SCRAM (RFC 5802), for both ends. As in Kafka, passwords are not normalised. */
import process from "node:process";

/** With the numbers by which the credential APIs name them. */
export const SCRAM_MECHANISMS = {
  "SCRAM-SHA-256": { code: 1, digest: "sha256", keyBytes: 32 },
  "SCRAM-SHA-512": { code: 2, digest: "sha512", keyBytes: 64 },
} as const;

export type ScramMechanism = keyof typeof SCRAM_MECHANISMS;

export const MIN_ITERATIONS = 4096;
export const MAX_ITERATIONS = 16_384;

export function scramMechanisms(): ScramMechanism[] {
  return Object.keys(SCRAM_MECHANISMS) as ScramMechanism[];
}

/** Loaded on first use, since a broker without users never needs it. */
const crypto = () => process.getBuiltinModule("node:crypto");

export function saltPassword(
  mechanism: ScramMechanism,
  password: string,
  salt: Uint8Array,
  iterations: number,
): Uint8Array {
  const { digest, keyBytes } = SCRAM_MECHANISMS[mechanism];
  return crypto().pbkdf2Sync(password, salt, iterations, keyBytes, digest);
}

export function keysOf(
  mechanism: ScramMechanism,
  saltedPassword: Uint8Array,
): { clientKey: Uint8Array; storedKey: Uint8Array; serverKey: Uint8Array } {
  const clientKey = sign(mechanism, saltedPassword, "Client Key");
  return { clientKey, storedKey: hash(mechanism, clientKey), serverKey: sign(mechanism, saltedPassword, "Server Key") };
}

export function sign(mechanism: ScramMechanism, key: Uint8Array | string, text: string): Uint8Array {
  return crypto().createHmac(SCRAM_MECHANISMS[mechanism].digest, key).update(text).digest();
}

export function hash(mechanism: ScramMechanism, bytes: Uint8Array): Uint8Array {
  return crypto().createHash(SCRAM_MECHANISMS[mechanism].digest).update(bytes).digest();
}

/** Turns the client's key into its proof, and back. */
export function mask(bytes: Uint8Array, signature: Uint8Array): Uint8Array {
  return Uint8Array.from(bytes, (byte, at) => byte ^ signature[at]);
}

/** Takes the same time wherever they differ. */
export function isSameSecret(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && crypto().timingSafeEqual(a, b);
}
