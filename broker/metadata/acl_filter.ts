import { type Acl, ANY, covers, MATCHING_PATTERNS, PATTERN_TYPES, PERMISSIONS, toWire } from "../../protocol/acl.ts";
import * as is from "../base/shape.ts";

/** Kafka's User and TwoPhaseCommit. */
const LAST_RESOURCE_TYPE = 7;
const LAST_OPERATION = 15;

/** As DescribeAcls and DeleteAcls send it. */
export const AclFilter = is.object({
  resourceTypeFilter: is.integer,
  resourceNameFilter: is.nullable(is.string),
  patternTypeFilter: is.integer,
  principalFilter: is.nullable(is.string),
  hostFilter: is.nullable(is.string),
  operation: is.integer,
  permissionType: is.integer,
});
export type AclFilter = is.Infer<typeof AclFilter>;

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

/** Whether each of the filter's numbers names something in Kafka, which has more kinds than Rivulet. */
export function isKnownToKafka(
  { resourceTypeFilter, patternTypeFilter, operation, permissionType }: AclFilter,
): boolean {
  const isUpTo = (last: number, code: number) => code >= ANY && code <= last;
  return isUpTo(LAST_RESOURCE_TYPE, resourceTypeFilter) && isUpTo(PATTERN_TYPES.prefixed, patternTypeFilter) &&
    isUpTo(LAST_OPERATION, operation) && isUpTo(PERMISSIONS.allow, permissionType);
}
