import type { ClusterStatus } from "../../broker/status/cluster_status.ts";
import type { NodeStatus, PartitionStatus } from "../../broker/status/cluster_view.ts";
import { formatAddress } from "../../host/mod.ts";
import { oneLine } from "../one_line.ts";
import { print, printJson } from "../print.ts";
import { describeProblems } from "../problems.ts";
import { type Cell, table } from "../table.ts";
import { age, count, size } from "../wording.ts";
import { type NodeOptions, Nodes } from "./running_node.ts";

/** With a node down, every partition may be listed, and the problems would scroll out of sight. */
const MAX_PARTITION_ROWS = 50;
const MAX_CLIENT_ROWS = 5;
/** 1 is taken: it means that no status could be had. */
export const EXIT_CODE_FOR_PROBLEMS = 2;
const WORST_FIRST: readonly PartitionStatus["state"][] = ["offline", "read-only", "under-replicated", "moving"];

export async function status(options: NodeOptions & { json?: boolean }): Promise<void> {
  const { origin, status } = await (await Nodes.of(options)).firstStatus();
  if (options.json) printJson(status);
  else print(...describeStatus(status, new URL(origin).hostname));
  if (status.problems.length > 0) Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
}

/** `askedHost` is where the node that answered was reached, which it may not know itself. */
export function describeStatus(status: ClusterStatus, askedHost: string): string[] {
  const { name, nodeId, nodes, partitions, partitionCount, problems, problemDetails, risks, dropped } = status;
  const subject = status.siteName
    ? `Site ${status.siteName} (${name === null ? "one broker" : `cluster ${name}`})`
    : name === null
    ? "This broker runs alone, and"
    : `Cluster ${name}`;
  const verdict = problems.length === 0 ? "is healthy." : `has ${count(problems.length, "problem")}:`;
  const addressOf = ({ id, host, port }: NodeStatus) =>
    host !== null ? formatAddress({ host, port }) : id === nodeId ? `${askedHost}:${port}` : "unknown";

  const sections = [
    // A node of an older release gives no details.
    [`${subject} ${verdict}`, ...problemDetails ? describeProblems(problemDetails) : bullets(problems)],
    nodes.length === 0 ? [] : table([
      ["NODE", "ADDRESS", "STATE", "ROLES", "LEADERS", "REPLICAS", "VERSION"],
      ...nodes.map((node) => [
        node.id,
        addressOf(node),
        stateOf(node),
        rolesOf(node),
        node.leaders,
        node.replicas,
        node.version ?? "-",
      ]),
    ]),
    partitions.length > 0
      ? partitionTable(partitions)
      : partitionCount > 0
      ? [`${count(partitionCount, "partition")}, with every replica in sync.`]
      : [],
    clientTable(status),
    heartbeatLines(status),
    risks.length > 0 ? ["Risks:", ...bullets(risks)] : [],
    dropped.records > 0
      ? [
        `To make room, node ${nodeId} has dropped its oldest ${count(dropped.records, "record")} ` +
        `(${dropped.bytes} bytes) since it started.`,
      ]
      : [],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines) => ["", ...lines]).slice(1);
}

function heartbeatLines({ heartbeat }: ClusterStatus): string[] {
  if (!heartbeat) return [];
  const { ageMs, error } = heartbeat;
  const last = ageMs === null
    ? "No heartbeat has reached the centre"
    : `A heartbeat reached the centre ${age(ageMs)} ago`;
  return [error === null ? `${last}.` : `${last}. ${error}`];
}

function stateOf({ state, leaving }: NodeStatus): string {
  return leaving ? `${state}, being ${leaving}` : state;
}

function rolesOf({ role, isVoter, isController }: NodeStatus): string {
  return [role, isVoter && "voter", isController && "controller"].filter(Boolean).join(", ");
}

function partitionTable(partitions: readonly PartitionStatus[]): string[] {
  const rows = partitions.toSorted((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state))
    .slice(0, MAX_PARTITION_ROWS)
    .map(({ topic, partition, state, leader, replicas, inSync }): Cell[] => [
      topic,
      partition,
      state,
      leader ?? "none",
      replicas.join(),
      inSync.join() || "none",
    ]);
  const rest = partitions.length - rows.length;
  return [
    ...table([["TOPIC", "PARTITION", "STATE", "LEADER", "REPLICAS", "IN SYNC"], ...rows]),
    ...rest > 0 ? [`and ${rest} more, which --json lists`] : [],
  ];
}

/** A node of an older release names none. */
function clientTable({ busiestClients = [] }: ClusterStatus): string[] {
  const rows = busiestClients.slice(0, MAX_CLIENT_ROWS).map((client): Cell[] => [
    oneLine(client.clientId) || "-",
    oneLine(client.user),
    client.nodeId,
    `${size(client.bytesInPerSecond)}/s`,
    `${size(client.bytesOutPerSecond)}/s`,
    client.isThrottled ? "yes" : "no",
  ]);
  return rows.length > 0 ? table([["BUSIEST CLIENT", "USER", "NODE", "WRITES", "READS", "THROTTLED"], ...rows]) : [];
}

function bullets(sentences: readonly string[]): string[] {
  return sentences.map((sentence) => `  - ${sentence}`);
}
