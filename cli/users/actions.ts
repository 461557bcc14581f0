import { requestAdminReset } from "../../broker/security/admin.ts";
import { SALT_BYTES } from "../../broker/security/verifiers.ts";
import { ANY } from "../../protocol/acl.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, quote } from "../../protocol/errors.ts";
import { alterUserScramCredentialsApi } from "../../protocol/messages/alter_user_scram_credentials.ts";
import { describeAclsApi } from "../../protocol/messages/describe_acls.ts";
import { describeUserScramCredentialsApi } from "../../protocol/messages/describe_user_scram_credentials.ts";
import { MIN_ITERATIONS, saltPassword, SCRAM_MECHANISMS, scramMechanisms } from "../../protocol/scram.ts";
import { withClient } from "../connect.ts";
import { readNewPassword } from "../new_password.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { print, printRows } from "../print.ts";
import { type DirectoryOptions, refuseOtherUser, withDirectory } from "../stopped_node.ts";
import { ADMIN } from "../../broker/metadata/records.ts";

export function set(name: string, options: ConnectionOptions): Promise<void> {
  return withClient(options, `set the password of ${quote(name)}`, async (client) => {
    await setPassword(client, name, await readNewPassword());
    print(`User ${name} has its password. ${await adviceFor(name, client)}`);
  });
}

export function list(options: ConnectionOptions & OutputOptions): Promise<void> {
  return withClient(options, "list the users", async (client) => {
    const rows = (await describe(client, null)).map(({ user, credentialInfos }) => ({
      user,
      mechanisms: scramMechanisms().filter((name) =>
        credentialInfos.some(({ mechanism }) => mechanism === SCRAM_MECHANISMS[name].code)
      ),
    }));
    printRows(rows, options, "There are no users.");
  });
}

export function remove(name: string, options: ConnectionOptions): Promise<void> {
  return withClient(options, `remove user ${quote(name)}`, async (client) => {
    await removeUser(client, name);
    print(`User ${name} is removed. Its ACLs stay until rivulet acls remove takes them.`);
  });
}

export function resetAdmin(propertiesPath: string | undefined, options: DirectoryOptions): Promise<void> {
  return withDirectory(propertiesPath, options, "recover", async (directory) => {
    await refuseOtherUser(directory);
    await requestAdminReset(directory, await readNewPassword());
    print("User admin gets the new password when this node next starts. Put it in RIVULET_ADMIN_PASSWORD too.");
  });
}

/** Apache Kafka takes one change of a user in a request, so each mechanism has its own. */
export async function setPassword(client: Client, name: string, password: string): Promise<void> {
  const broker = await client.any();
  for (const mechanism of scramMechanisms()) {
    const salt = client.host.random.bytes(SALT_BYTES);
    const saltedPassword = saltPassword(mechanism, password, salt, MIN_ITERATIONS);
    const upsertions = [{
      name,
      mechanism: SCRAM_MECHANISMS[mechanism].code,
      iterations: MIN_ITERATIONS,
      salt,
      saltedPassword,
    }];
    accepted((await broker.call(alterUserScramCredentialsApi, { deletions: [], upsertions })).results[0]);
  }
}

export async function removeUser(client: Client, name: string): Promise<void> {
  const [{ credentialInfos }] = await describe(client, [{ name }]);
  const alter = async (...mechanisms: { mechanism: number }[]) => {
    const deletions = mechanisms.map(({ mechanism }) => ({ name, mechanism }));
    return (await (await client.any()).call(alterUserScramCredentialsApi, { deletions, upsertions: [] })).results[0];
  };
  // Together if the broker allows, so that a refusal leaves the user whole.
  const together = await alter(...credentialInfos);
  if (together.errorCode !== ErrorCode.DuplicateResource) accepted(together);
  else for (const info of credentialInfos) accepted(await alter(info));
}

async function adviceFor(name: string, client: Client): Promise<string> {
  const { errorCode } = await (await client.any()).call(describeAclsApi, {
    resourceTypeFilter: ANY,
    resourceNameFilter: null,
    patternTypeFilter: ANY,
    principalFilter: `User:${name}`,
    hostFilter: null,
    operation: ANY,
    permissionType: ANY,
  });
  if (errorCode === ErrorCode.SecurityDisabled) {
    return "This broker lets every client do everything; to close it, restart it with RIVULET_ADMIN_PASSWORD.";
  }
  return name === ADMIN ? "Put it in RIVULET_ADMIN_PASSWORD too." : "It may do only what rivulet acls add grants it.";
}

async function describe(client: Client, users: { name: string }[] | null) {
  return accepted(await (await client.any()).call(describeUserScramCredentialsApi, { users })).results.map(accepted);
}
