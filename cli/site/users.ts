/**
 * Makes users match the file. No API shows a password's verifier, so a password is compared by logging in with it. A broker
 * limits failed logins, and forgives them at the first attempt after the password has changed. So users are done one at a
 * time, and each change ends with a login: there is never more than one failure to a run's name.
 */
import { ADMIN } from "../../broker/metadata/records.ts";
import { checkUserName } from "../../broker/security/acceptable.ts";
import { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import type { Credentials } from "../../protocol/client/sasl.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { saslHandshakeApi } from "../../protocol/messages/sasl_handshake.ts";
import { scramMechanisms } from "../../protocol/scram.ts";
import { removeUser, setPassword } from "../users/actions.ts";
import { describeUsers } from "./description.ts";
import { WHOLE_FILE } from "./mistakes.ts";
import type { Change, Plan, Planning, Step } from "./plan.ts";
import type { WantedUser } from "./site_file.ts";

type WithPassword = WantedUser & { readonly password: string };

/** Nothing forgives a dry run's failures, so ten dry runs in a minute must stay well below an address's limit. */
const MAX_FAILURES_IN_DRY_RUN = 5;

export interface UsersPlan extends Plan {
  /** Comes last of all, since a new connection would need the new password. */
  readonly ownPassword: Step;
  /** Everyone who can log in afterwards. */
  readonly names: ReadonlySet<string>;
}

export async function planUsers(
  planning: Planning,
  wanted: readonly WantedUser[],
  isDryRun: boolean,
): Promise<UsersPlan> {
  const { client, facts, mistakes, prunes } = planning;
  const present = await describeUsers(client);
  for (const user of wanted.filter(({ name }) => !present.has(name))) {
    const refusal = checkUserName(user.name);
    if (refusal) mistakes.add(user, refusal.message);
    else if (user.password === undefined) {
      mistakes.add(user, `User ${quote(user.name)} does not exist yet; give it a password or a password-file`);
    }
  }
  const own = client.options.credentials;
  const names = new Set(wanted.map(({ name }) => name));
  const surplus = [...present.keys()].filter((name) => !names.has(name) && name !== ADMIN && name !== own?.name).sort();
  const withPasswords = wanted.filter((user): user is WithPassword => user.password !== undefined);
  if (withPasswords.length > 0 || (prunes && surplus.length > 0)) {
    await facts.requireAlter(withPasswords[0] ?? WHOLE_FILE, mistakes);
  }

  const mechanism = await offeredMechanism(client);
  let failures = 0;
  const changeFor = async (user: WithPassword): Promise<Change | undefined> => {
    const { name, password } = user;
    const changed = (detail: string): Change => ({ action: "change", kind: "user", name, detail });
    if (!present.has(name)) return { action: "add", kind: "user", name };
    if (!mechanism) return changed("password, which cannot be compared on a listener without logins");
    if (present.get(name)!.length < scramMechanisms().length) return changed("password");
    if (name === own?.name) return password === own.password ? undefined : changed("password");
    if (isDryRun && failures >= MAX_FAILURES_IN_DRY_RUN) return changed("password, if it differs");
    if (await canLogIn(client, { mechanism, name, password })) return undefined;
    failures++;
    return changed("password");
  };
  const stepOf = async (users: readonly WithPassword[]): Promise<Step> => {
    const changes = [];
    for (const user of isDryRun ? users : []) changes.push(await changeFor(user));
    return {
      changes: changes.filter((change) => change !== undefined),
      async take(made) {
        for (const user of users) {
          const change = await changeFor(user);
          if (!change) continue;
          await setPassword(client, user.name, user.password);
          made(change);
          if (mechanism && change.action === "change") await canLogIn(client, { mechanism, ...user });
        }
      },
    };
  };
  const removal = (name: string): Change => ({ action: "remove", kind: "user", name });
  return {
    names: names.union(present).difference(new Set(prunes ? surplus : [])),
    updates: [await stepOf(withPasswords.filter(({ name }) => name !== own?.name))],
    ownPassword: await stepOf(withPasswords.filter(({ name }) => name === own?.name)),
    removals: [{
      changes: surplus.map(removal),
      async take(made) {
        for (const name of surplus) {
          await removeUser(client, name);
          made(removal(name));
        }
      },
    }],
  };
}

/** Never PLAIN where there is a choice, since that would send each password as it is. */
async function offeredMechanism(client: Client): Promise<Credentials["mechanism"] | undefined> {
  using connection = await connectAs(client, undefined);
  const { errorCode, mechanisms } = await connection.call(saslHandshakeApi, { mechanism: "SCRAM-SHA-512" });
  if (errorCode === ErrorCode.IllegalSaslState) return undefined;
  return [...scramMechanisms().reverse(), "PLAIN" as const].find((mechanism) => mechanisms.includes(mechanism));
}

async function canLogIn(client: Client, credentials: Credentials): Promise<boolean> {
  try {
    using _connection = await connectAs(client, credentials);
    return true;
  } catch (error) {
    if (error instanceof KafkaError && error.code === ErrorCode.SaslAuthenticationFailed) return false;
    throw error;
  }
}

async function connectAs(client: Client, credentials: Credentials | undefined): Promise<BrokerConnection> {
  return await BrokerConnection.open(client.host, (await client.any()).address, { ...client.options, credentials });
}
