/** Unlike Kafka, one request may change both of a user's mechanisms, which then change together or not at all. */
import type { RequestOf } from "../../../protocol/api.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { alterUserScramCredentialsApi } from "../../../protocol/messages/alter_user_scram_credentials.ts";
import {
  MAX_ITERATIONS,
  MIN_ITERATIONS,
  SCRAM_MECHANISMS,
  type ScramMechanism,
  scramMechanisms,
} from "../../../protocol/scram.ts";
import type { AlterUser } from "../../metadata/commands.ts";
import type { Verifier } from "../../metadata/records.ts";
import { checkUserName } from "../../security/acceptable.ts";
import { verifierOf } from "../../security/verifiers.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

type Request = RequestOf<typeof alterUserScramCredentialsApi>;
type Upsertion = Request["upsertions"][number];
type Change = Upsertion | Request["deletions"][number];

const MAX_SALT_BYTES = 256;

export const alterUserScramCredentials = handler(
  alterUserScramCredentialsApi,
  { each: { cluster: "Alter" } },
  async ({ deletions, upsertions }, { metadata }, { permit }) => {
    const byUser = Map.groupBy<string, Change>([...deletions, ...upsertions], ({ name }) => name);
    const outcomes = await forEachItem([...byUser], ([name]) => name, ([name, changes]) => {
      permit.require("cluster");
      return metadata.submit(toCommand(name, changes));
    });
    return { results: outcomes.map(({ item: [user], error }) => ({ user, ...error })) };
  },
);

function toCommand(name: string, changes: readonly Change[]): AlterUser {
  const refusal = checkUserName(name);
  if (refusal) throw refusal;
  if (new Set(changes.map(({ mechanism }) => mechanism)).size < changes.length) {
    throw new KafkaError(ErrorCode.DuplicateResource, "The request changes one password of this user twice");
  }
  const set = changes.flatMap((change) => "salt" in change ? [[mechanismOf(change), toVerifier(change)]] : []);
  const remove = changes.filter((change) => !("salt" in change)).map(mechanismOf);
  return { kind: "alterUser", name, set: Object.fromEntries(set), remove };
}

function mechanismOf({ mechanism: code }: Change): ScramMechanism {
  const mechanism = scramMechanisms().find((mechanism) => SCRAM_MECHANISMS[mechanism].code === code);
  if (!mechanism) throw new KafkaError(ErrorCode.UnsupportedSaslMechanism, `There is no SCRAM mechanism ${code}`);
  return mechanism;
}

function toVerifier(upsertion: Upsertion): Verifier {
  const { iterations, salt, saltedPassword } = upsertion;
  const mechanism = mechanismOf(upsertion);
  if (iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS) {
    throw unacceptable(`Iterations must be from ${MIN_ITERATIONS} to ${MAX_ITERATIONS}`);
  }
  if (
    salt.length === 0 || salt.length > MAX_SALT_BYTES || saltedPassword.length !== SCRAM_MECHANISMS[mechanism].keyBytes
  ) {
    throw unacceptable(`The salt or the salted password has the wrong length for ${mechanism}`);
  }
  return verifierOf(mechanism, upsertion);
}

function unacceptable(message: string): KafkaError {
  return new KafkaError(ErrorCode.UnacceptableCredential, message);
}
