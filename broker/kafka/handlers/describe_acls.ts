import { toWire } from "../../../protocol/acl.ts";
import { errorFields, NO_ERROR } from "../../../protocol/errors.ts";
import { describeAclsApi } from "../../../protocol/messages/describe_acls.ts";
import { matches } from "../../metadata/acl_filter.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";
import { requireEnforcement } from "../../security/guard.ts";

export const describeAcls = handler(describeAclsApi, onCluster("Describe"), (filter, { guard }) => {
  try {
    requireEnforcement(guard);
  } catch (error) {
    return { ...errorFields(error), resources: [] };
  }
  const found = guard.acls.filter((acl) => matches(filter, acl)).map(toWire);
  const byResource = Map.groupBy(found, (acl) => `${acl.resourceType} ${acl.patternType} ${acl.resourceName}`);
  return {
    ...NO_ERROR,
    resources: Array.from(byResource.values(), (acls) => ({ ...acls[0], acls })),
  };
});
