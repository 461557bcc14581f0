/** The few figures that any node can give for every node. */
import type { Clock } from "../../host/mod.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import { ClientRates } from "../base/client_traffic.ts";
import { HeartbeatReport } from "../base/heartbeat_meter.ts";
import { lineOf } from "../base/problem.ts";
import { lossBatchShape, problemShape } from "../base/problem_shapes.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { method } from "../peers/link.ts";
import type { StatusContext } from "./context.ts";
import { NodeSetup, setupOf } from "./differences.ts";
import { disksOf, DiskUse } from "./disks.ts";

const ANSWER_TIMEOUT_MS = 1000;

export const Vitals = is.object({
  id: is.integer,
  uptimeMs: is.number,
  bytesIn: is.integer,
  bytesOut: is.integer,
  recordsIn: is.integer,
  recordsOut: is.integer,
  disks: is.array(DiskUse),
});
export type Vitals = is.Infer<typeof Vitals>;

export const NodeReport = is.object({
  vitals: Vitals,
  /** The node's problems in words, for a release of protocol 1, which neither sends nor reads the fields below. */
  diskProblems: is.array(is.string),
  conditions: is.optional(is.array(problemShape)),
  undelivered: is.optional(is.array(lossBatchShape)),
  setup: is.optional(NodeSetup),
  heartbeat: is.optional(HeartbeatReport),
  busiestClients: is.optional(is.array(ClientRates)),
});
export type NodeReport = is.Infer<typeof NodeReport>;

const reportMethod = method("vitals", is.nothing, NodeReport);

export function serveVitalsToPeers(context: StatusContext): void {
  const { peers, nodeId, meters, problems } = context;
  peers.handle(reportMethod, () => {
    const { conditions, undelivered } = problems;
    return {
      vitals: { id: nodeId, uptimeMs: meters.uptimeMs, ...meters.traffic.total, disks: disksOf(context) },
      diskProblems: [...conditions.map(lineOf), ...undelivered.flatMap(({ losses }) => losses.map((it) => it.summary))],
      conditions,
      undelivered,
      setup: setupOf(context),
      heartbeat: context.config.hasHeartbeat ? meters.heartbeat.report : undefined,
      busiestClients: meters.clients.busiest,
    };
  });
}

/** By node id. A node that does not answer in time is left out. */
export async function askEveryNode(context: Cluster & Pick<StatusContext, "host">): Promise<NodeReport[]> {
  const ids = [...context.metadata.image.nodes.keys()].sort((a, b) => a - b);
  const reports = await Promise.all(
    ids.map((id) => unlessSlow(context.host.clock, callNode(context, id, reportMethod, undefined))),
  );
  return reports.filter((report) => report !== undefined);
}

/** What another node answers, or nothing if it refuses or is slow: monitoring matters most when nodes are failing. */
export async function unlessSlow<Answer>(
  clock: Clock,
  answer: Promise<Answer>,
  timeoutMs = ANSWER_TIMEOUT_MS,
): Promise<Answer | undefined> {
  const late = Promise.withResolvers<undefined>();
  using _timer = clock.after(timeoutMs, () => late.resolve(undefined));
  return await Promise.race([answer.catch(ignoreRefusal), late.promise]);
}
