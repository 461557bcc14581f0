import type { Network } from "../../host/mod.ts";
import type { Problem } from "../base/problem.ts";

/** The names of peers, or of the uplink's remote, that this node cannot look up. */
export function nameConditions(network: Network): Problem[] {
  return network.unresolvedNames().map(({ name, reason, lastAddresses }) => ({
    kind: "name-lookup",
    severity: "warning",
    summary: `The name ${JSON.stringify(name)} does not resolve (${reason})`,
    effect: lastAddresses.length > 0
      ? `Its last address, ${lastAddresses.join(" or ")}, stays in use, and a change would be missed`
      : "Nothing can be reached by that name",
    nextStep: "Check its spelling and this box's nameserver, or put the name in /etc/hosts",
  }));
}
