/** Kafka's access control entries: in words, and as the numbers of the wire. */

export const RESOURCE_TYPES = { topic: 2, group: 3, cluster: 4, transactionalId: 5 } as const;
export const PATTERN_TYPES = { literal: 3, prefixed: 4 } as const;
export const PERMISSIONS = { deny: 2, allow: 3 } as const;
export const OPERATIONS = {
  All: 2,
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12,
} as const;

/** In a filter, for any of the four. */
export const ANY = 1;
/** In a filter: every pattern that covers the name. */
export const MATCHING_PATTERNS = 2;

export const WILDCARD = "*";
export const CLUSTER_NAME = "kafka-cluster";

export type ResourceType = keyof typeof RESOURCE_TYPES;
export type Operation = keyof typeof OPERATIONS;

export interface Acl {
  readonly resourceType: ResourceType;
  readonly resourceName: string;
  readonly patternType: keyof typeof PATTERN_TYPES;
  /** Such as `User:till`. */
  readonly principal: string;
  /** The client's IP address. */
  readonly host: string;
  readonly operation: Operation;
  readonly permission: keyof typeof PERMISSIONS;
}

export interface WireAcl {
  readonly resourceType: number;
  readonly resourceName: string;
  readonly patternType: number;
  readonly principal: string;
  readonly host: string;
  readonly operation: number;
  readonly permissionType: number;
}

export function toWire(
  { resourceType, resourceName, patternType, principal, host, operation, permission }: Acl,
): WireAcl {
  return {
    resourceType: RESOURCE_TYPES[resourceType],
    resourceName,
    patternType: PATTERN_TYPES[patternType],
    principal,
    host,
    operation: OPERATIONS[operation],
    permissionType: PERMISSIONS[permission],
  };
}

/** Undefined if a number names nothing in the tables above. */
export function fromWire(wire: WireAcl): Acl | undefined {
  const resourceType = nameOf(RESOURCE_TYPES, wire.resourceType);
  const patternType = nameOf(PATTERN_TYPES, wire.patternType);
  const operation = nameOf(OPERATIONS, wire.operation);
  const permission = nameOf(PERMISSIONS, wire.permissionType);
  const { resourceName, principal, host } = wire;
  return resourceType && patternType && operation && permission &&
    { resourceType, resourceName, patternType, principal, host, operation, permission };
}

export function covers({ resourceName, patternType }: Acl, name: string): boolean {
  return patternType === "prefixed"
    ? name.startsWith(resourceName)
    : resourceName === name || resourceName === WILDCARD;
}

function nameOf<Name extends string>(table: Record<Name, number>, code: number): Name | undefined {
  return (Object.keys(table) as Name[]).find((name) => table[name] === code);
}
