/** All that is stored of a password. It lets a login be checked, but not made. */
import type { Random } from "../../host/mod.ts";
import {
  isSameSecret,
  keysOf,
  MIN_ITERATIONS,
  saltPassword,
  type ScramMechanism,
  scramMechanisms,
} from "../../protocol/scram.ts";
import type { Verifier, Verifiers } from "../metadata/records.ts";

export const SALT_BYTES = 24;

export function verifierOf(
  mechanism: ScramMechanism,
  { saltedPassword, salt, iterations }: { saltedPassword: Uint8Array; salt: Uint8Array; iterations: number },
): Verifier {
  const { storedKey, serverKey } = keysOf(mechanism, saltedPassword);
  return { salt: salt.toBase64(), iterations, storedKey: storedKey.toBase64(), serverKey: serverKey.toBase64() };
}

/** One for each mechanism. */
export function verifiersFor(password: string, random: Random): Verifiers {
  return Object.fromEntries(
    scramMechanisms().map((mechanism) => {
      const salt = random.bytes(SALT_BYTES);
      const saltedPassword = saltPassword(mechanism, password, salt, MIN_ITERATIONS);
      return [mechanism, verifierOf(mechanism, { saltedPassword, salt, iterations: MIN_ITERATIONS })];
    }),
  );
}

/** Takes milliseconds, by design. */
export function isPasswordOf(mechanism: ScramMechanism, verifier: Verifier, password: string): boolean {
  const salted = saltPassword(mechanism, password, Uint8Array.fromBase64(verifier.salt), verifier.iterations);
  return isSameSecret(keysOf(mechanism, salted).storedKey, Uint8Array.fromBase64(verifier.storedKey));
}
