/** Makes ACLs match the file, unless that would lock out whoever applies it. */
import { keyOfAcl } from "../../broker/metadata/records.ts";
import { checkAcl } from "../../broker/security/acceptable.ts";
import { StartupError } from "../../host/mod.ts";
import { type Acl, toWire, WILDCARD } from "../../protocol/acl.ts";
import type { Client } from "../../protocol/client/client.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { allAcls, createAcls, deleteAcls } from "../acls/actions.ts";
import { refuseUnmatchable } from "../acls/entries.ts";
import { resourceKeyOf, type WantedAcl } from "./acl_rules.ts";
import { type Mistakes, WHOLE_FILE } from "./mistakes.ts";
import { type Change, type Plan, type Planning, stepFor } from "./plan.ts";

/** Undefined where the broker enforces none. */
export function aclsIfEnforced(client: Client): Promise<Acl[] | undefined> {
  return allAcls(client).catch((error) => {
    if (error instanceof KafkaError && error.code === ErrorCode.SecurityDisabled) return undefined;
    throw error;
  });
}

export async function planAcls(planning: Planning, rules: readonly WantedAcl[]): Promise<Plan> {
  const { client, facts, mistakes, prunes, isWhole } = planning;
  const all = await aclsIfEnforced(client);
  if (!all && rules.length > 0) {
    mistakes.add(rules[0], "Authentication is off, so there are no ACLs; start the broker with RIVULET_ADMIN_PASSWORD");
  }
  const present = new Map(all?.map((acl) => [keyOfAcl(acl), acl]));
  const wanted = new Map(
    rules.map((rule) => present.has(keyOfAcl(rule.acl)) ? rule : asStored(rule, mistakes))
      .map((rule) => [keyOfAcl(rule.acl), rule]),
  );
  const missing = [...wanted].filter(([key]) => !present.has(key)).map(([, rule]) => rule);
  const surplus = [...present].filter(([key]) => !wanted.has(key)).map(([, acl]) => acl);
  const added = missing.map(({ acl }) => acl);
  const changed = [...added, ...prunes ? surplus : []];
  if (all && changed.length > 0) await facts.requireAlter(missing[0] ?? WHOLE_FILE, mistakes);

  const { restrictedPrincipal: own } = facts;
  const after = [...prunes ? [] : surplus, ...wanted.values().map(({ acl }) => acl)];
  if (
    isWhole && all && own && changed.some(({ resourceType }) => resourceType === "cluster") && !letsAlter(after, own)
  ) {
    mistakes.add(
      missing.find(({ acl }) => acl.resourceType === "cluster") ?? rules[0] ?? WHOLE_FILE,
      `These ACLs would lock out ${quote(own)}, who applies them; allow it Alter on the cluster, or apply as admin`,
    );
  }
  const additions = added.toSorted((a, b) => rank(a) - rank(b));
  const removals = surplus.toSorted((a, b) => rank(b) - rank(a));
  return {
    updates: [stepFor(additions, (acl) => changeOf(acl, "add"), (some) => createAcls(client, some))],
    removals: [stepFor(removals, (acl) => changeOf(acl, "remove"), (some) => deleteAcls(client, some))],
  };
}

/**
 * Additions go up this order and removals down it. So between two requests the applier still has the cluster, and elsewhere
 * nobody has a grant without the denial that goes with it.
 */
function rank({ resourceType, permission }: Acl): number {
  const order = ["cluster allow", "cluster deny", "other deny", "other allow"];
  return order.indexOf(`${resourceType === "cluster" ? "cluster" : "other"} ${permission}`);
}

/** CreateAcls cannot be tried out, so the broker's own check is made here. */
function asStored(rule: WantedAcl, mistakes: Mistakes): WantedAcl {
  try {
    const { resourceType, patternType } = rule.acl;
    const hint = resourceType === "topic" && patternType === "literal" ? ", or use topic-prefix" : "";
    refuseUnmatchable(rule.acl, { origin: "", remedy: `list several in [brackets]${hint}` });
    const acl = checkAcl(toWire(rule.acl));
    if (acl instanceof KafkaError) throw acl;
    return { ...rule, acl };
  } catch (error) {
    if (!(error instanceof KafkaError || error instanceof StartupError)) throw error;
    mistakes.add(rule, error.message);
    return rule;
  }
}

/** A client cannot know by which address the broker sees it, so an ACL for any one counts. */
function letsAlter(acls: readonly Acl[], principal: string): boolean {
  const verdicts = acls.filter((acl) =>
    acl.resourceType === "cluster" && ["Alter", "All"].includes(acl.operation) &&
    [principal, `User:${WILDCARD}`].includes(acl.principal)
  );
  return verdicts.length > 0 && verdicts.every(({ permission }) => permission === "allow");
}

function changeOf(acl: Acl, action: Change["action"]): Change {
  const { principal, permission, operation, resourceType, resourceName, host } = acl;
  const resource = resourceType === "cluster" ? "the cluster" : `${resourceKeyOf(acl)} ${resourceName}`;
  const detail = `${permission} ${operation} on ${resource}${host === WILDCARD ? "" : ` from ${host}`}`;
  return { action, kind: "acl", name: principal, detail };
}
