/** Nodes stand in for each other, so one that is set up otherwise changes what the site does at the next failover. */
import type { Problem } from "../base/problem.ts";
import { RELEASE } from "../base/release.ts";
import * as is from "../base/shape.ts";
import type { NodeState } from "../metadata/records.ts";
import type { StatusContext } from "./context.ts";

/** Settings that must be alike on every node that has them, by name. They are shown, so none may be a secret. */
const SharedSettings = is.record(is.string);
export type SharedSettings = is.Infer<typeof SharedSettings>;

export const NodeSetup = is.object({
  release: is.string,
  security: SharedSettings,
  uplink: SharedSettings,
  siteName: is.optional(is.nullable(is.string)),
});
export type NodeSetup = is.Infer<typeof NodeSetup>;

const SAME_SETTINGS = "Give every node the same settings, and restart one at a time";

export function setupOf(
  { config: { settings, listeners, uplink }, guard }: Pick<StatusContext, "config" | "guard">,
): NodeSetup {
  const ofListeners = listeners.flatMap((listener) => {
    const login = guard.demandsLogin(listener) && {
      "sasl.enabled.mechanisms": listed(listener.mechanisms),
      "connections.max.reauth.ms": String(listener.sessionLifetimeMs),
    };
    return Object.entries({
      "TLS": onOrOff(listener.tls !== undefined),
      ...guard.isOn && { "SASL": onOrOff(login !== false) },
      ...listener.tls && { "ssl.client.auth": listener.tls.clientAuth },
      ...login,
    }).map(([name, value]) => [`${name} on listener ${listener.name}`, value]);
  });
  return {
    release: RELEASE,
    security: {
      "authentication": onOrOff(guard.isOn),
      ...guard.isOn && {
        "super.users": listed(settings["super.users"] ?? []),
        "allow.everyone.if.no.acl.found": String(guard.allowsUncovered),
      },
      ...Object.fromEntries(ofListeners),
    },
    siteName: settings["site.name"],
    uplink: !uplink ? {} : {
      "uplink.topic.prefix": JSON.stringify(settings["uplink.topic.prefix"]),
      "uplink.delivery": settings["uplink.delivery"],
      "uplink.dead.letter.topic": uplink.deadLetterTopic,
      "uplink.progress.topic": settings["uplink.progress.topic"],
    },
  };
}

/** `setups` is by node id. It lacks the nodes that did not answer, and those whose release is too old to tell. */
export function differences(nodes: readonly NodeState[], setups: ReadonlyMap<number, NodeSetup>): Problem[] {
  const compare = (subject: string, valueOf: (node: NodeState) => string | undefined) => {
    const groups = Map.groupBy(nodes.filter((node) => valueOf(node) !== undefined), valueOf);
    const sides = Array.from(groups, ([value, nodes]) => `${value} on node ${nodes.map(({ id }) => id).join(" and ")}`);
    return groups.size > 1 ? [`${subject} (${sides.join(", but ")})`] : [];
  };
  const compareAll = (part: "security" | "uplink") =>
    [...new Set(setups.values().flatMap((setup) => Object.keys(setup[part])))]
      .flatMap((name) => compare(name, ({ id }) => setups.get(id)?.[part][name]));
  const problem = (found: string[], effect: string, nextStep: string): Problem[] =>
    found.length === 0 ? [] : [{
      kind: "nodes-differ",
      severity: "warning",
      summary: `The nodes differ in ${found.join(" and in ")}`,
      effect,
      nextStep,
    }];

  const releases = compare("their release", ({ id }) => setups.get(id)?.release);
  return [
    ...problem(
      releases.length > 0 ? releases : compare("their release", (node) => `protocol version ${node.protocolVersion}`),
      "What is new in the later release waits until every node has it",
      "Finish the upgrade, one node at a time",
    ),
    ...problem(
      compare("site.name", ({ id }) => setups.has(id) ? setups.get(id)!.siteName ?? "none" : undefined),
      "The centre knows the site by whichever name the node that writes to it has",
      SAME_SETTINGS,
    ),
    ...problem(
      compareAll("security"),
      "What a client may do depends on the node that it reaches, so the site is as open as its most open node",
      SAME_SETTINGS,
    ),
    ...problem(
      [
        // A witness forwards only for want of another node, so it may do without an uplink.
        ...compare(
          "uplink.topics",
          ({ uplink, isWitness }) => uplink ? listed(uplink.patterns) : isWitness ? undefined : listed([]),
        ),
        ...compareAll("uplink"),
      ],
      "What reaches the remote cluster depends on the node that forwards, and records that it leaves out pile up here",
      SAME_SETTINGS,
    ),
    ...problem(
      compare(
        "downlink.topics",
        ({ downlinkPatterns, isWitness }) =>
          !downlinkPatterns && isWitness ? undefined : listed(downlinkPatterns ?? []),
      ),
      "Which of the remote's topics are kept up to date depends on the node that copies",
      SAME_SETTINGS,
    ),
  ];
}

function listed(items: readonly string[]): string {
  return items.toSorted().join() || "none";
}

function onOrOff(isOn: boolean): string {
  return isOn ? "enabled" : "disabled";
}
