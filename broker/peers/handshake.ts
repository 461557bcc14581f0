/**
 * Both ends say hello, and then each proves the secret with an HMAC over both hellos, whose nonces make it fresh. The
 * dialler proves first, so that a stranger who dials gets nothing to test guesses against. Each proof also brings and
 * covers a key for an exchange, from which the link's encryption keys come.
 *
 * While the secret is being changed, a node has two. A dialler then proves both, and the listener answers with the newer
 * of its own that was proved.
 */
import * as z from "zod";
import type { Random } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { isSameSecret } from "../../protocol/scram.ts";
import * as is from "../base/shape.ts";
import { type CipherFactory, hmac, keyExchange, Seal } from "./seal.ts";
import type { Wire } from "./wire.ts";

/** The newest form of peer messages and metadata records that this release speaks, and the oldest. */
export const PROTOCOL = { version: 2, oldest: 1 };

/** What a directory knows of its own starts. */
export const Starts = is.object({
  /** The node epoch of the last start that it knows to have been registered. */
  epoch: is.natural,
  /** The incarnations of that start and of those since, of which any may have been registered too. */
  incarnations: is.array(is.string),
  /** If the node has itself found that the directory is a copy: how often it has been restored since that was made. */
  restores: is.optional(is.natural),
});
export type Starts = is.Infer<typeof Starts>;

const id = z.string().regex(/^[\w-]{22}$/);
const HELLO = z.looseObject({
  protocol: z.object({ version: z.int(), oldest: z.int() }),
  cluster: z.string(),
  directoryId: id,
  incarnation: id,
  uptimeMs: z.number(),
  /** Where the sender takes peer connections. The host is null where any of its addresses will do. */
  host: z.string().regex(/^[\w.:%-]+$/).nullable(),
  port: z.int().min(1).max(65535),
  nonce: id,
  /** From version 2 on. */
  starts: z.custom<Starts>(Starts).optional(),
  /** Release 0.1.0 encrypts only if either end says this, so later ones always do. */
  wantsEncryption: z.literal(true).optional(),
});
const hex = z.string().regex(/^([\da-f]{2})*$/);
const PROOF = z.object({
  /** Of a dialler's two secrets the old one, because release 0.1.0 reads only this. */
  proof: hex,
  newProof: hex.optional(),
  key: z.string().regex(/^[\w-]{43}$/).optional(),
});

export type Hello = z.infer<typeof HELLO>;

export interface Secrets {
  readonly secret: string;
  readonly oldSecret: string | null;
}

export interface Handshake {
  /** The other end's. */
  readonly hello: Hello;
  /** Whether the two ends agreed on what is this end's old secret. */
  readonly isByOldSecret: boolean;
}

/** The other end is a Rivulet node, but not one to talk to. */
export class Refusal extends Error {
  override name = "Refusal";

  /** `port` is where the other end says that it listens. */
  constructor(
    message: string,
    readonly nextStep: string,
    readonly port: number,
    readonly kind: "peer-refused" | "wrong-secret" = "peer-refused",
  ) {
    super(message);
  }
}

/** Returns undefined if the connection ended. Throws a `Refusal` or a `MalformedError`. */
export async function shakeHands(
  wire: Wire,
  side: "dialler" | "listener",
  own: Hello,
  { secret, oldSecret }: Secrets,
  random: Random,
  createCipher: CipherFactory = (sendKey, receiveKey) => new Seal(sendKey, receiveKey),
): Promise<Handshake | undefined> {
  await wire.send(own);
  const json = (await wire.receive())?.json;
  if (json === undefined) return undefined;
  const other = parse(HELLO, json);
  if (other.cluster !== own.cluster) {
    throw new Refusal(
      `it is in cluster ${quote(other.cluster)}, and this node in ${quote(own.cluster)}`,
      "Give both the same --cluster, or take each out of the other's --peers",
      other.port,
    );
  }
  if (other.protocol.version < own.protocol.oldest) {
    throw new Refusal("its release is older than this cluster's", "Upgrade it", other.port);
  }
  if (other.protocol.oldest > own.protocol.version) {
    throw new Refusal("its cluster runs a newer release", "Upgrade this node", other.port);
  }

  const hellos = JSON.stringify(side === "dialler" ? [own, json] : [json, own]);
  const otherSide = side === "dialler" ? "listener" : "dialler";
  const exchange = keyExchange(random);
  const proofOf = (secret: string, side: string, key = "") => hmac(secret, `proof of the ${side}`, hellos, key);
  const prove = (secret: string) => proofOf(secret, side, exchange.publicKey).toHex();
  if (side === "dialler") {
    const proofs = oldSecret === null ? { proof: prove(secret) } : { proof: prove(oldSecret), newProof: prove(secret) };
    await wire.send({ ...proofs, key: exchange.publicKey });
  }
  const answer = await wire.receive();
  if (!answer) return undefined;
  const { proof, newProof = "", key } = parse(PROOF, answer.json);
  const isProved = (secret: string) =>
    [proof, newProof].some((given) => isSameSecret(Uint8Array.fromHex(given), proofOf(secret, otherSide, key)));
  const shared = (oldSecret === null ? [secret] : [secret, oldSecret]).find(isProved);
  // An empty proof tells the dialler why, so that both ends can log it.
  if (side === "listener") await wire.send(shared ? { proof: prove(shared), key: exchange.publicKey } : { proof: "" });
  if (!shared) {
    throw new Refusal(
      "its cluster secret is not this node's",
      "Give both the same RIVULET_CLUSTER_SECRET; while that is being changed, keep the previous one in " +
        "RIVULET_CLUSTER_OLD_SECRET",
      other.port,
      "wrong-secret",
    );
  }
  if (!key) throw new Refusal("its release cannot encrypt the link", "Upgrade it", other.port);
  const agreed = exchange.agree(key);
  const keyOf = (side: string) => hmac(shared, `key of the ${side}`, hellos, agreed);
  wire.trust(createCipher(keyOf(side), keyOf(otherSide)));
  return { hello: other, isByOldSecret: shared !== secret };
}

function parse<T>(schema: z.ZodType<T>, json: unknown): T {
  const { data } = schema.safeParse(json);
  if (!data) throw new MalformedError("it did not shake hands");
  return data;
}
