import { isIP } from "node:net";
import { type Acl, CLUSTER_NAME, fromWire, WILDCARD, type WireAcl } from "../../../protocol/acl.ts";
import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { handler } from "../handler.ts";
import { requireEnforcement } from "../../security/guard.ts";

const MAX_TEXT_LENGTH = 1000;

export const createAcls = handler(
  createAclsApi,
  { each: { cluster: "Alter" } },
  async (request, services, { permit }) => {
    const checked = request.creations.map((creation) =>
      check({ ...creation, patternType: creation.resourcePatternType })
    );
    try {
      permit.require("cluster");
      requireEnforcement(services.guard);
      await services.metadata.submit({
        kind: "createAcls",
        acls: checked.filter((acl): acl is Acl => "principal" in acl),
      });
      return { results: checked.map((acl) => acl instanceof KafkaError ? errorFields(acl) : NO_ERROR) };
    } catch (error) {
      return { results: checked.map(() => errorFields(error)) };
    }
  },
);

/** An entry that could never match is refused, since a denial that does nothing would pass for one that works. */
function check(wire: WireAcl): Acl | KafkaError {
  const invalid = (message: string) => new KafkaError(ErrorCode.InvalidRequest, message);
  const acl = fromWire(wire);
  if (!acl) return invalid("The resource type, pattern type, operation or permission is not one that Rivulet has");
  const { resourceType, resourceName, patternType, principal, host } = acl;
  if (resourceName === "") return invalid("The resource has no name");
  if (resourceName.length > MAX_TEXT_LENGTH || principal.length > MAX_TEXT_LENGTH) {
    return invalid(`A name may have ${MAX_TEXT_LENGTH} characters`);
  }
  if (patternType === "prefixed" && resourceName === WILDCARD) {
    return invalid("A wildcard must be literal, not prefixed");
  }
  if (resourceType === "cluster" && resourceName !== CLUSTER_NAME) {
    return invalid(`The cluster's name is ${CLUSTER_NAME}`);
  }
  if (!/^User:./.test(principal)) return invalid(`Principal ${quote(principal)} is not of the form User:name`);
  if (host === WILDCARD || isIP(host) === 4) return acl;
  // Java writes an IPv6 address in full, and a socket gives it in short.
  const short = isIP(host) === 6 && URL.parse(`http://[${host}]`)?.hostname.slice(1, -1);
  return short ? { ...acl, host: short } : invalid(`Host ${quote(host)} is neither an IP address nor ${WILDCARD}`);
}
