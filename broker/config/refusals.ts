/** What must stop a start, because ignoring it would leave data less safe than the operator believes. */
import { StartupError } from "../../host/mod.ts";
import { BROKER_SETTINGS } from "./settings.ts";
import { type Assignment, Rank, refusal } from "./sources.ts";
import { splitList } from "./value_types.ts";

export const WITHOUT_SECURITY = "keep the broker on loopback or a trusted network";

/** The first match applies. */
const PROTECTIONS: readonly [keys: RegExp, feature: string][] = [
  [/(^|\.)(sasl|jaas)\.|^admin\.password|^delegation\.token\.(secret|master)|^principal\.builder/, "authentication"],
  [/(^|\.)(ssl|tls)\./, "TLS"],
  [/authorizer|^super\.users|^allow\.everyone|\.policy\.class\.name$/, "access control"],
];

/** The value is never shown, since it may be a password. */
export function refuseSecurity(assignment: Assignment): void {
  const { key, text, origin } = assignment;
  // After a mistyped separator, the value is part of the key.
  const name = /[\w.-]+/.exec(key)?.[0] ?? "";
  if ((name === key && text === "") || name.startsWith("zookeeper.")) return;
  if (/^security\.(inter\.broker\.)?protocol$/.test(key) && text.toUpperCase() !== "PLAINTEXT") {
    throw refusal(assignment, `only PLAINTEXT is supported; remove it and ${WITHOUT_SECURITY}`);
  }
  const [, feature] = PROTECTIONS.find(([keys]) => keys.test(name.replace(/[_-]/g, "."))) ?? [];
  if (!feature) return;
  throw new StartupError(
    `${origin}: Cannot honour ${name}: ${feature} is not supported yet; remove it and ${WITHOUT_SECURITY}`,
  );
}

/** Started alone from such a file, each box would become a separate cluster with one copy of its data. */
export function refuseCluster(assignment: Assignment, nodeId: number | undefined, isClustered: boolean): void {
  if (isClustered && assignment.key === "process.roles" && assignment.text.toLowerCase() === "controller") {
    throw refusal(assignment, "a node that only keeps the metadata is a witness; remove it and pass --witness");
  }
  const remedy = isClustered ? undefined : singleBrokerRemedy(assignment, nodeId);
  if (remedy === undefined) return;
  const flags = "pass --cluster NAME --expect N and set RIVULET_CLUSTER_SECRET";
  throw refusal(assignment, `it describes several nodes; for a cluster, ${flags}; to run alone, ${remedy}`);
}

function singleBrokerRemedy({ key, text, rank }: Assignment, nodeId: number | undefined): string | undefined {
  const items = splitList(text.toLowerCase());
  switch (key) {
    case "process.roles":
      return items.length === 1 ? "write process.roles=broker,controller or remove it" : undefined;
    case "controller.quorum.voters": {
      const isOther = (voter: string) => nodeId !== undefined && parseInt(voter) !== nodeId;
      return items.length > 1 || items.some(isOther) ? "remove it" : undefined;
    }
    case "controller.quorum.bootstrap.servers":
    case "zookeeper.connect":
      return items.length > 1 ? "remove it" : undefined;
  }
  // Outside a file, a setting that Rivulet honours was not inherited from a Kafka cluster.
  if (rank !== Rank.File && BROKER_SETTINGS.has(key)) return undefined;
  const countsReplicas = /\.replication\.factor$|\.min\.isr$|^min\.insync\.replicas$/.test(key);
  return countsReplicas && Number(text) > 1 ? `write ${key}=1 or remove it` : undefined;
}
