/**
 * The cluster's status, with the one list of problems that the command line, HTTP, the console and `metrics/` all show. It
 * is computed at each request, from this node's view (`cluster_view.ts`) and a report from every node (`vitals.ts`).
 *
 * A new problem gets a kind in `base/problem.ts`, and then goes in one of three places:
 * - A condition that a node finds in itself is returned from a source given to `Problems.watch`, as in `disks.ts`.
 * - A condition of the cluster as a whole goes in `cluster_conditions.ts`, and into the list in `statusOf` below.
 * - A loss of records is passed to `Problems.reportLoss` by whoever finds it, and is worded in `base/loss_problems.ts`.
 */
import { busiestOf, type ClientRates } from "../base/client_traffic.ts";
import type { HeartbeatReport } from "../base/heartbeat_meter.ts";
import { problemOfLoss } from "../base/loss_problems.ts";
import { mergeLosses } from "../base/losses.ts";
import { lineOf, type Problem } from "../base/problem.ts";
import type { Problems } from "../base/problems.ts";
import type { Membership } from "../cluster/membership.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { Image, unrecordedLosses } from "../metadata/image.ts";
import { nodeDown, nodeSilent, nodeWaiting, partitionProblems, uplinkWithoutSender } from "./cluster_conditions.ts";
import { downlinkWithoutCopier } from "../downlink/conditions.ts";
import { type ClusterView, isServing, viewOf } from "./cluster_view.ts";
import type { StatusContext } from "./context.ts";
import { differences } from "./differences.ts";
import { askEveryNode, type NodeReport } from "./vitals.ts";

/** The parts of a node that exist at one moment. It has a status from the moment that its ports are open. */
export interface NodeParts {
  readonly config: BrokerConfig;
  readonly problems: Problems;
  readonly membership: Membership | undefined;
  /** Set while the node serves. */
  readonly services: StatusContext | undefined;
}

/** The view, with what is wrong in it and what the nodes report. */
export interface ClusterStatus extends ClusterView {
  /** What is wrong now, and what has been lost, with the critical ones first. */
  readonly problemDetails: readonly Problem[];
  /** The same, in one line each. */
  readonly problems: readonly string[];
  /** A client of several nodes is listed for each, since that is how quotas count. */
  readonly busiestClients: readonly (ClientRates & { readonly nodeId: number })[];
  /** Of the node that last delivered the site's heartbeat, or else of one that has tried. Null where none is written. */
  readonly heartbeat: (HeartbeatReport & { readonly nodeId: number }) | null;
}

/** Takes a second at most: whatever has not answered by then is a problem itself. `asked` are fresh reports. */
export async function clusterStatus(parts: NodeParts, asked?: readonly NodeReport[]): Promise<ClusterStatus> {
  const { services } = parts;
  if (!services) return localStatus(parts);
  const reports = asked ?? await askEveryNode(services);
  const view = viewOf(parts.config, parts.membership, parts.services?.space);
  const silent = view.nodes.filter(({ id, state }) =>
    state === "up" && !reports.some(({ vitals }) => vitals.id === id)
  );
  const setups = new Map(reports.flatMap(({ vitals, setup }) => setup ? [[vitals.id, setup]] : []));
  const members = view.nodes.map(({ id }) => services.metadata.image.nodes.get(id)!);
  const status = statusOf(parts, view, reports.map(findingsIn), [
    ...silent.map(nodeSilent),
    ...differences(members, setups),
  ]);
  const clients = reports.flatMap(({ vitals, busiestClients = [] }) =>
    busiestClients.map((it) => ({ ...it, nodeId: vitals.id }))
  );
  return { ...status, busiestClients: busiestOf(clients), heartbeat: latestHeartbeatIn(reports) };
}

function latestHeartbeatIn(reports: readonly NodeReport[]): ClusterStatus["heartbeat"] {
  const all = reports.flatMap(({ vitals, heartbeat }) => heartbeat ? [{ ...heartbeat, nodeId: vitals.id }] : []);
  const [latest] = all.filter(({ ageMs }) => ageMs !== null).sort((a, b) => a.ageMs! - b.ageMs!);
  return latest ?? all.find(({ error }) => error !== null) ?? all[0] ?? null;
}

/** What this node knows without asking another. */
export function localStatus(parts: NodeParts): ClusterStatus {
  const view = viewOf(parts.config, parts.membership, parts.services?.space);
  const { conditions, undelivered } = parts.problems;
  return statusOf(parts, view, [{ nodeId: view.nodeId ?? undefined, conditions, undelivered }], []);
}

/** What one node has found out about itself. */
type Findings = Pick<Problems, "conditions" | "undelivered"> & { readonly nodeId?: number };

function findingsIn({ vitals, conditions, undelivered = [], diskProblems }: NodeReport): Findings {
  const ofOlderRelease = (summary: string): Problem => ({
    kind: "other",
    severity: "warning",
    summary,
    effect: "Unknown, since that node's release tells no more",
    nextStep: "See that node's log",
  });
  return {
    nodeId: vitals.id,
    conditions: [...conditions ?? diskProblems.map(ofOlderRelease)],
    undelivered: [...undelivered],
  };
}

function statusOf(
  parts: NodeParts,
  view: ClusterView,
  findings: readonly Findings[],
  further: readonly Problem[],
): ClusterStatus {
  const { config, membership } = parts;
  const image = membership?.metadata?.image ?? new Image();
  const foundBy = (nodeId: number | undefined, problem: Problem): Problem =>
    config.cluster && nodeId !== undefined
      ? { ...problem, nodeId, summary: `Node ${nodeId}: ${problem.summary}` }
      : { ...problem, nodeId };
  const losses = mergeLosses([
    ...image.losses.open,
    ...findings.flatMap(({ nodeId, undelivered }) => undelivered.flatMap((it) => unrecordedLosses(image, nodeId, it))),
  ]);
  const unready = readinessOf(parts);
  // The node that answers has already said what it waits for.
  const unreadyId = unready.length > 0 ? membership?.lastRegistered?.id : undefined;
  const absent = view.nodes.filter((node) => !isServing(node) && node.id !== unreadyId);
  const problems = [
    ...[...unready, ...membership?.faults ?? []].map((it) => ({ ...it, nodeId: view.nodeId ?? undefined })),
    ...findings.flatMap(({ nodeId, conditions }) =>
      conditions.map((it) => it.nodeId === undefined ? foundBy(nodeId, it) : it)
    ),
    ...absent.map((node) => node.state === "down" ? nodeDown(node) : nodeWaiting(node)),
    ...partitionProblems(view.partitions, membership?.hasController ?? false),
    ...uplinkWithoutSender(image),
    ...downlinkWithoutCopier(image),
    ...losses.map((loss) => foundBy(loss.nodeId, problemOfLoss(loss))),
    ...further,
  ].sort((a, b) => Number(b.severity === "critical") - Number(a.severity === "critical"));
  return { ...view, problems: problems.map(lineOf), problemDetails: problems, busiestClients: [], heartbeat: null };
}

/** Empty if the node takes writes. */
export function readinessOf({ membership, services, problems }: NodeParts): Problem[] {
  const unready = membership?.unready;
  if (unready) return [unready];
  if (services) return [];
  const obstacle = problems.conditions.find(({ kind }) => kind === "disk-not-mounted");
  return [{
    kind: "not-ready",
    severity: "critical",
    summary: obstacle ? `Waiting for its disk. ${obstacle.summary}` : "Starting or stopping",
    effect: "This node takes no records for now",
    nextStep: obstacle?.nextStep ?? "Try again shortly",
  }];
}
