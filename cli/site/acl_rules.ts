/** A rule of a site file stands for an ACL for each of its users, resources, operations and hosts. */
import { type Acl, CLUSTER_NAME, type Operation, OPERATIONS, type ResourceType, WILDCARD } from "../../protocol/acl.ts";
import { quote } from "../../protocol/errors.ts";
import { operationNamed, ROLES } from "../acls/entries.ts";
import type { Located, Mistakes } from "./mistakes.ts";
import { hintFor, type Value, type Values } from "./values.ts";
import type { Tree } from "./yaml_tree.ts";

export type WantedAcl = Located & { readonly acl: Acl };
type Resource = Pick<Acl, "resourceType" | "patternType" | "resourceName">;

const RESOURCE_KEYS = {
  "topic": ["topic", "literal"],
  "topic-prefix": ["topic", "prefixed"],
  "group": ["group", "literal"],
  "group-prefix": ["group", "prefixed"],
  "transactional-id": ["transactionalId", "literal"],
  "transactional-id-prefix": ["transactionalId", "prefixed"],
  "cluster": ["cluster", "literal"],
} as const;
const NAMING_KEYS = Object.keys(RESOURCE_KEYS) as (keyof typeof RESOURCE_KEYS)[];
/** Apache Kafka may have principals other than users. */
const HAS_TYPE = /^\w+:/;

export function aclsIn(rule: Tree, values: Values, mistakes: Mistakes): WantedAcl[] {
  const fields = values.fields(rule, "An ACL", ["user", "allow", "deny", "host", ...NAMING_KEYS]);
  const listed = (key: keyof typeof fields) => fields[key] ? values.texts(fields[key], key) : [];
  if (!fields.user) mistakes.add(rule, "An ACL needs a user");
  if (!fields.allow === !fields.deny) mistakes.add(rule, "An ACL needs either allow or deny");
  if (!NAMING_KEYS.some((key) => fields[key])) mistakes.add(rule, `An ACL needs one of ${NAMING_KEYS.join(", ")}`);

  const resources = NAMING_KEYS.flatMap((key) =>
    listed(key).map((name): Resource => {
      const [resourceType, patternType] = RESOURCE_KEYS[key];
      if (key === "cluster" && name.text.toLowerCase() !== "true") {
        mistakes.add(name, "Write cluster: true, or remove it");
      }
      return { resourceType, patternType, resourceName: key === "cluster" ? CLUSTER_NAME : name.text };
    })
  );
  const permission = fields.allow ? "allow" : "deny";
  const words = listed(permission);
  const principals = listed("user").map(({ text }) => HAS_TYPE.test(text) ? text : `User:${text}`);
  const hosts = fields.host ? listed("host").map(({ text }) => text) : [WILDCARD];
  return resources.flatMap((resource) =>
    operationsOn(resource.resourceType, words, mistakes).flatMap((operation) =>
      principals.flatMap((principal) =>
        hosts.map((host): WantedAcl => ({
          line: rule.line,
          acl: { ...resource, principal, host, operation, permission },
        }))
      )
    )
  );
}

/** The reverse of `aclsIn`, with one rule for all the operations that a user has on a resource. */
export function rulesFor(acls: readonly Acl[]): object[] {
  const rules = Map.groupBy(
    acls,
    (acl) => [acl.principal, acl.resourceType, acl.resourceName, acl.patternType, acl.permission, acl.host].join("\0"),
  );
  return [...rules.keys()].sort().map((key) => {
    const alike = rules.get(key)!;
    const [{ principal, permission, resourceType, resourceName, host }] = alike;
    const user = principal.replace(/^User:/, "");
    return {
      user: HAS_TYPE.test(user) ? principal : user,
      [permission]: alike.map(({ operation }) => operation).sort(),
      [resourceKeyOf(alike[0])]: resourceType === "cluster" || resourceName,
      ...host !== WILDCARD && { host },
    };
  });
}

export function resourceKeyOf({ resourceType, patternType }: Acl): string {
  return NAMING_KEYS.find((key) => RESOURCE_KEYS[key].join() === `${resourceType},${patternType}`) ?? resourceType;
}

function operationsOn(type: ResourceType, words: readonly Value[], mistakes: Mistakes): Operation[] {
  const operations = words.flatMap((word) => {
    const role = word.text.toLowerCase();
    if (role === "producer" || role === "consumer") return ROLES[role][type] ?? [];
    const known = [...Object.keys(ROLES), ...Object.keys(OPERATIONS)];
    return operationNamed(word.text) ??
      mistakes.add(word, `There is no operation ${quote(word.text)}${hintFor(word.text, known)}`) ?? [];
  });
  if (operations.length === 0 && words.some(({ text }) => text.toLowerCase() in ROLES)) {
    mistakes.add(words[0], "A producer goes with topics and transactional ids, and a consumer with topics and groups");
  }
  return operations;
}
