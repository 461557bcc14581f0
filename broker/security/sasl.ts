/** The broker's side of each SASL mechanism: it takes the client's tokens and yields its own, until it has a user. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { hash, isSameSecret, mask, type ScramMechanism, sign } from "../../protocol/scram.ts";
import type { UserState } from "../metadata/records.ts";
import type { Guard } from "./guard.ts";

export type Mechanism = "PLAIN" | ScramMechanism;

/** Throws a `KafkaError` that never repeats the token, which may hold a password. */
export type Exchange = Generator<string, { user: UserState; reply: string }, string>;

const CLIENT_FIRST = /^(?<header>[ny],(?:a=(?<actingAs>[^,]+))?,)(?<bare>n=(?<name>[^,]+),r=(?<nonce>[^,]+)(?:,.*)?)$/s;
const CLIENT_FINAL =
  /^(?<unproved>c=(?<binding>[^,]+),r=(?<nonce>[^,]+)(?:,.*)?),p=(?<proof>(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?)$/s;

export function* exchange(mechanism: Mechanism, first: string, guard: Guard, host: string): Exchange {
  return mechanism === "PLAIN" ? plain(first, guard, host) : yield* scram(mechanism, first, guard, host);
}

function plain(token: string, guard: Guard, host: string): { user: UserState; reply: string } {
  const [actingAs, name, password, ...rest] = token.split("\0");
  if (!name || !password || rest.length > 0) throw refusal("PLAIN needs a user name and a password");
  if (actingAs !== "" && actingAs !== name) throw refusal("One user cannot act as another");
  return { user: guard.logInWithPassword(name, password, host), reply: "" };
}

function* scram(mechanism: ScramMechanism, token: string, guard: Guard, host: string): Exchange {
  const first = CLIENT_FIRST.exec(token)?.groups;
  if (!first) throw refusal("The first SCRAM message is malformed, or asks for channel binding");
  if ((first.actingAs ?? first.name) !== first.name) throw refusal("One user cannot act as another");
  const name = first.name.replaceAll("=2C", ",").replaceAll("=3D", "=");
  const { salt, iterations } = guard.verifierOf(name, mechanism);
  const nonce = first.nonce + guard.nonce();
  const challenge = `r=${nonce},s=${salt},i=${iterations}`;

  const final = CLIENT_FINAL.exec(yield challenge)?.groups;
  // librdkafka before 2.6.1 puts its own nonce in front again.
  const isAnswer = final?.binding === new TextEncoder().encode(first.header).toBase64() &&
    [nonce, first.nonce + nonce].includes(final.nonce);
  if (!isAnswer) throw refusal("The last SCRAM message does not answer the challenge");
  const transcript = `${first.bare},${challenge},${final.unproved}`;
  // Looked up again, since the password may have changed meanwhile.
  const verifier = guard.verifierOf(name, mechanism);
  const storedKey = Uint8Array.fromBase64(verifier.storedKey);
  const clientKey = mask(Uint8Array.fromBase64(final.proof), sign(mechanism, storedKey, transcript));
  const user = guard.logIn(name, host, () => isSameSecret(hash(mechanism, clientKey), storedKey));
  return { user, reply: `v=${sign(mechanism, Uint8Array.fromBase64(verifier.serverKey), transcript).toBase64()}` };
}

function refusal(message: string): KafkaError {
  return new KafkaError(ErrorCode.SaslAuthenticationFailed, message);
}
