import type { Random } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../errors.ts";
import { keysOf, mask, MAX_ITERATIONS, MIN_ITERATIONS, saltPassword, type ScramMechanism, sign } from "../scram.ts";

export interface Credentials {
  readonly mechanism: "PLAIN" | ScramMechanism;
  readonly name: string;
  readonly password: string;
  /** Whether a listener that asks for no login is fine too. */
  readonly isOptional?: boolean;
}

/** `send` gives the broker a token, and returns its answer. */
export async function authenticate(
  { mechanism, name, password }: Credentials,
  random: Random,
  send: (token: string) => Promise<string>,
): Promise<void> {
  if (mechanism === "PLAIN") return void await send(`\0${name}\0${password}`);

  const serverNotProved = () =>
    new KafkaError(ErrorCode.SaslAuthenticationFailed, "The broker did not prove that it knows this user");
  const ownNonce = random.bytes(18).toHex();
  const first = `n=${name.replaceAll("=", "=3D").replaceAll(",", "=2C")},r=${ownNonce}`;
  const challenge = await send(`n,,${first}`);
  const [, nonce, salt, count] =
    /^r=([^,]+),s=((?:[A-Za-z\d+/]{4})*[A-Za-z\d+/]{2}(?:==|[A-Za-z\d+/][A-Za-z\d+/=])),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(count);
  if (!nonce?.startsWith(ownNonce) || iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS) {
    throw serverNotProved();
  }

  const salted = saltPassword(mechanism, password, Uint8Array.fromBase64(salt), iterations);
  const { clientKey, storedKey, serverKey } = keysOf(mechanism, salted);
  const unproved = `c=biws,r=${nonce}`; // "biws" is the header "n,," in base64.
  const transcript = `${first},${challenge},${unproved}`;
  const answer = await send(`${unproved},p=${mask(clientKey, sign(mechanism, storedKey, transcript)).toBase64()}`);
  if (answer !== `v=${sign(mechanism, serverKey, transcript).toBase64()}`) throw serverNotProved();
}
