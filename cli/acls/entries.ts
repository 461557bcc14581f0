/** The ACLs that the flags of `rivulet acls` stand for. A field that the flags leave open is undefined. */
import { StartupError } from "../../host/mod.ts";
import { type Acl, CLUSTER_NAME, type Operation, OPERATIONS, type ResourceType } from "../../protocol/acl.ts";
import { quote } from "../../protocol/errors.ts";

export interface EntryOptions {
  readonly topic?: readonly string[];
  readonly group?: readonly string[];
  readonly transactionalId?: readonly string[];
  readonly cluster?: boolean;
  readonly resourcePatternType?: string;
  readonly allowPrincipal?: readonly string[];
  readonly denyPrincipal?: readonly string[];
  readonly allowHost?: readonly string[];
  readonly denyHost?: readonly string[];
  readonly operation?: readonly string[];
  readonly producer?: boolean;
  readonly consumer?: boolean;
}

/** As Kafka's tool has them. */
export const ROLES: Record<"producer" | "consumer", Partial<Record<ResourceType, Operation[]>>> = {
  producer: { topic: ["Write", "Describe", "Create"], transactionalId: ["Write", "Describe"] },
  consumer: { topic: ["Read", "Describe"], group: ["Read"] },
};

export function principalOf(name: string): string {
  return name.startsWith("User:") ? name : `User:${name}`;
}

/** An ACL that matches nothing would look like protection. One that another tool added can still be removed. */
export function refuseUnmatchable(
  { principal, resourceType, resourceName }: Acl,
  { origin, remedy }: { origin: string; remedy: string },
): void {
  if (resourceType === "topic" && !/^(\*|[\w.-]+)$/.test(resourceName)) {
    throw new StartupError(`${origin}No topic can be named ${quote(resourceName)}; ${remedy}`);
  }
  const name = principal.slice("User:".length);
  if (/^[^=]*:/.test(name)) {
    throw new StartupError(`No user can be named ${quote(name)}; write the name alone, or with User: in front`);
  }
  if (/^(\/|subject=)\w+ ?=|^\w+ = |^\w+=.*[^\\], +\w+=/.test(name)) {
    throw new StartupError(
      `No certificate's subject is written ${quote(name)}; write it like CN=till,O=Shop, last part first`,
    );
  }
}

export function resourcesOf(options: EntryOptions): Pick<Acl, "resourceType" | "resourceName">[] {
  const named = (["topic", "group", "transactionalId"] as const)
    .flatMap((resourceType) => options[resourceType]?.map((resourceName) => ({ resourceType, resourceName })) ?? []);
  return options.cluster ? [...named, { resourceType: "cluster", resourceName: CLUSTER_NAME }] : named;
}

export function entriesOf(options: EntryOptions): Partial<Acl>[] {
  const orAny = <Item>(items: readonly Item[]) => items.length > 0 ? items : [undefined];
  const patternType = options.resourcePatternType?.toLowerCase() === "prefixed" ? "prefixed" : "literal";
  const subjects = (["allow", "deny"] as const).flatMap((permission) => {
    const [names = [], hosts = []] = [options[`${permission}Principal`], options[`${permission}Host`]];
    if (hosts.length > 0 && names.length === 0) {
      throw new StartupError(`--${permission}-host needs --${permission}-principal`);
    }
    return names.flatMap((name) => orAny(hosts).map((host) => ({ permission, principal: principalOf(name), host })));
  });
  return orAny(resourcesOf(options)).flatMap((resource) =>
    orAny(operationsOn(resource?.resourceType, options)).flatMap((operation) =>
      orAny(subjects).map((subject): Partial<Acl> => ({
        ...resource && { ...resource, patternType: resource.resourceType === "cluster" ? "literal" : patternType },
        ...subject,
        operation,
      }))
    )
  );
}

export function operationNamed(text: string): Operation | undefined {
  const letters = text.toLowerCase().replace(/[_-]/g, "");
  return (Object.keys(OPERATIONS) as Operation[]).find((name) => name.toLowerCase() === letters);
}

function operationsOn(type: ResourceType | undefined, options: EntryOptions): Operation[] {
  const roles = (["producer", "consumer"] as const).filter((role) => options[role]);
  const named = options.operation?.map((text) => {
    const operation = operationNamed(text);
    if (!operation) {
      throw new StartupError(
        `--operation: There is no ${quote(text)}; give one of ${Object.keys(OPERATIONS).join(", ")}`,
      );
    }
    return operation;
  }) ?? [];
  const operations = [...new Set([...named, ...roles.flatMap((role) => type && ROLES[role][type] || [])])];
  if (operations.length > 0 || roles.length === 0) return operations;
  throw new StartupError(
    "--producer goes with --topic and --transactional-id, and --consumer with --topic and --group",
  );
}
