import { type Acl, ANY, covers, MATCHING_PATTERNS, toWire } from "../../protocol/acl.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Guard } from "./guard.ts";

/** As DescribeAcls and DeleteAcls send it. */
export interface AclFilter {
  readonly resourceTypeFilter: number;
  readonly resourceNameFilter: string | null;
  readonly patternTypeFilter: number;
  readonly principalFilter: string | null;
  readonly hostFilter: string | null;
  readonly operation: number;
  readonly permissionType: number;
}

export function matches(filter: AclFilter, acl: Acl): boolean {
  const { resourceNameFilter: name, patternTypeFilter } = filter;
  const wire = toWire(acl);
  const fits = (wanted: number, code: number) => wanted === ANY || wanted === code;
  const fitsPattern = patternTypeFilter === MATCHING_PATTERNS
    ? name === null || covers(acl, name)
    : fits(patternTypeFilter, wire.patternType) && (name ?? acl.resourceName) === acl.resourceName;
  return fitsPattern && fits(filter.resourceTypeFilter, wire.resourceType) && fits(filter.operation, wire.operation) &&
    fits(filter.permissionType, wire.permissionType) && (filter.principalFilter ?? acl.principal) === acl.principal &&
    (filter.hostFilter ?? acl.host) === acl.host;
}

/** ACLs that nothing enforces would look like protection. */
export function requireEnforcement(guard: Guard): void {
  if (guard.isOn) return;
  throw new KafkaError(
    ErrorCode.SecurityDisabled,
    "Authentication is off, so there are no ACLs; set RIVULET_ADMIN_PASSWORD",
  );
}
