import { ErrorCode, KafkaError, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { describeUserScramCredentialsApi } from "../../../protocol/messages/describe_user_scram_credentials.ts";
import { SCRAM_MECHANISMS, scramMechanisms } from "../../../protocol/scram.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";

export const describeUserScramCredentials = handler(
  describeUserScramCredentialsApi,
  {
    ...onCluster("Describe"),
    refusal: ({ users }, error) => ({
      results: users?.map(({ name }) => ({ user: name, credentialInfos: [], ...error })),
    }),
  },
  async (request, { metadata: { image: { users } } }) => {
    const names = request.users?.length ? request.users.map(({ name }) => name) : [...users.keys()].sort();
    const outcomes = await forEachItem(names, (name) => name, (name) => {
      const { verifiers } = users.get(name) ?? {};
      if (!verifiers) throw new KafkaError(ErrorCode.ResourceNotFound, `There is no user ${quote(name)}`);
      return scramMechanisms().filter((mechanism) => verifiers[mechanism]).map((mechanism) => ({
        mechanism: SCRAM_MECHANISMS[mechanism].code,
        iterations: verifiers[mechanism]!.iterations,
      }));
    }, ErrorCode.DuplicateResource);
    const results = outcomes.map(({ item, result, error }) => ({
      user: item,
      credentialInfos: result ?? [],
      ...error,
    }));
    return { ...NO_ERROR, results };
  },
);
