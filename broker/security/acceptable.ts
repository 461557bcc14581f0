/** Which ACLs and user names can be added. The requests for them cannot be tried out, so `rivulet apply` asks here too. */
import { isIP } from "node:net";
import { type Acl, CLUSTER_NAME, fromWire, WILDCARD, type WireAcl } from "../../protocol/acl.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { ANONYMOUS } from "./guard.ts";

const MAX_TEXT_LENGTH = 1000;

/** The refusal, if there is one. */
export function checkUserName(name: string): KafkaError | undefined {
  // HTTP Basic could not carry a colon, and the other two names would stand for more than one user in an ACL.
  if (/^[^\p{Cc}:]{1,255}$/u.test(name) && name !== WILDCARD && name !== ANONYMOUS) return undefined;
  return new KafkaError(
    ErrorCode.UnacceptableCredential,
    `A user name has 1 to 255 characters, no colon or control character, and is not * or ${ANONYMOUS}`,
  );
}

/** An entry that could never match is refused, since a denial that does nothing would pass for one that works. */
export function checkAcl(wire: WireAcl): Acl | KafkaError {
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
