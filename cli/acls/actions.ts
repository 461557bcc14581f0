import { StartupError } from "../../host/mod.ts";
import { type Acl, ANY, covers, fromWire, toWire, WILDCARD } from "../../protocol/acl.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted, type Outcome } from "../../protocol/client/refusals.ts";
import { createAclsApi } from "../../protocol/messages/create_acls.ts";
import { deleteAclsApi } from "../../protocol/messages/delete_acls.ts";
import { describeAclsApi } from "../../protocol/messages/describe_acls.ts";
import { withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { print, printRows } from "../print.ts";
import { count } from "../wording.ts";
import { entriesOf, type EntryOptions, principalOf, refuseUnmatchable, resourcesOf } from "./entries.ts";

type Options = ConnectionOptions & EntryOptions;

const FILTERS_PER_REQUEST = 1000;

export function add(options: Options): Promise<void> {
  const acls = entriesOf(options).map((entry) => {
    if (!entry.resourceType) {
      throw new StartupError("Name what the ACL is about with --topic, --group, --transactional-id or --cluster");
    }
    if (!entry.principal) throw new StartupError("Name the user with --allow-principal or --deny-principal");
    // Kafka's tool takes none for All, which is too much to give by an oversight.
    if (!entry.operation) {
      throw new StartupError("Say what is allowed or denied with --operation, --producer or --consumer");
    }
    return { ...entry, host: entry.host ?? WILDCARD } as Acl;
  });
  const remedy = "repeat --topic for several, or give a prefix with --resource-pattern-type prefixed";
  for (const acl of acls) refuseUnmatchable(acl, { origin: "--topic: ", remedy });
  return withClient(options, "add the ACLs", async (client) => {
    (await createAcls(client, acls)).forEach(accepted);
    printAcls(acls);
  });
}

export function list(options: Options & OutputOptions & { principal?: string }): Promise<void> {
  const resources = resourcesOf(options);
  const principal = options.principal && principalOf(options.principal);
  const concerns = (acl: Acl) =>
    resources.some(({ resourceType, resourceName }) => resourceType === acl.resourceType && covers(acl, resourceName));
  return withClient(options, "list the ACLs", async (client) => {
    const acls = await allAcls(client);
    printAcls(
      acls.filter((acl) => (resources.length === 0 || concerns(acl)) && (!principal || principal === acl.principal)),
      options,
    );
  });
}

export function remove(options: Options & { yes?: boolean }): Promise<void> {
  const entries = entriesOf(options);
  if (!entries[0].resourceType && !entries[0].principal) {
    throw new StartupError("Say which ACLs to remove with a resource such as --topic, or with --allow-principal");
  }
  const isNamed = (acl: Acl) =>
    entries.some((entry) =>
      Object.entries(entry).every(([key, value]) => (value ?? acl[key as keyof Acl]) === acl[key as keyof Acl])
    );
  return withClient(options, "remove the ACLs", async (client) => {
    const acls = (await allAcls(client)).filter(isNamed);
    if (acls.length === 0) {
      throw new StartupError("Nothing was changed: no ACL matches; rivulet acls list shows them all");
    }
    printAcls(acls);
    requireConsent(`Remove ${count(acls.length, "ACL")}?`, options);
    for (let at = 0; at < acls.length; at += FILTERS_PER_REQUEST) {
      (await deleteAcls(client, acls.slice(at, at + FILTERS_PER_REQUEST))).forEach(accepted);
    }
    print(`Removed ${count(acls.length, "ACL")}.`);
  });
}

export async function createAcls(client: Client, acls: readonly Acl[]): Promise<readonly Outcome[]> {
  const creations = acls.map(toWire).map((acl) => ({ ...acl, resourcePatternType: acl.patternType }));
  return (await (await client.any()).call(createAclsApi, { creations })).results;
}

export async function deleteAcls(client: Client, acls: readonly Acl[]): Promise<readonly Outcome[]> {
  const filters = acls.map(toWire).map((acl) => ({
    ...acl,
    resourceTypeFilter: acl.resourceType,
    resourceNameFilter: acl.resourceName,
    patternTypeFilter: acl.patternType,
    principalFilter: acl.principal,
    hostFilter: acl.host,
  }));
  return (await (await client.any()).call(deleteAclsApi, { filters })).filterResults;
}

export async function allAcls(client: Client): Promise<Acl[]> {
  const response = await (await client.any()).call(describeAclsApi, {
    resourceTypeFilter: ANY,
    resourceNameFilter: null,
    patternTypeFilter: ANY,
    principalFilter: null,
    hostFilter: null,
    operation: ANY,
    permissionType: ANY,
  });
  return accepted(response).resources.flatMap((resource) =>
    resource.acls.flatMap((entry) => fromWire({ ...resource, ...entry }) ?? [])
  );
}

function printAcls(acls: readonly Acl[], options: OutputOptions = {}): void {
  const rows = acls.map(({ principal, host, permission, operation, resourceType, resourceName, patternType }) => (
    { principal, host, permission, operation, resource: resourceType, name: resourceName, pattern: patternType }
  ));
  printRows(rows.sort((a, b) => a.principal.localeCompare(b.principal)), options, "No ACL matches.");
}
