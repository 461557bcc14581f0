import * as z from "zod";
import { RELEASE } from "../../broker/base/release.ts";
import type { ClusterReport } from "../../broker/status/report.ts";
import { messageOf } from "../../host/mod.ts";
import { note, printJson } from "../print.ts";
import { mostTelling, type NodeOptions, Nodes, notRivulet } from "./running_node.ts";

const REPORT_TIMEOUT_MS = 20_000;

/** Enough to tell Rivulet from whatever else may have the port. */
const reportShape = z.object({
  nodes: z.array(z.object({ nodeId: z.number().nullable(), incarnation: z.string().nullable() })),
  missing: z.array(z.object({ nodeId: z.number().nullable(), reason: z.string() })),
});

/** Asks every node that was named, since each can report only those that it reaches. */
export async function report(options: NodeOptions): Promise<void> {
  const nodes = await Nodes.of(options);
  const outcomes = await Promise.allSettled(nodes.origins.map((origin) => reportAt(nodes, origin)));
  const reports = outcomes.flatMap((outcome) => outcome.status === "fulfilled" ? outcome.value : []);
  const failures = outcomes.flatMap((outcome) => outcome.status === "rejected" ? [outcome.reason] : []);
  if (reports.length === 0) throw mostTelling(failures);

  const answered = oneForEach(reports.flatMap(({ nodes }) => nodes), (node) => node.incarnation ?? node)
    .sort((a, b) => (a.nodeId ?? Infinity) - (b.nodeId ?? Infinity));
  const missing = oneForEach(reports.flatMap(({ missing }) => missing), (node) => node.nodeId ?? node.reason)
    .filter(({ nodeId }) => nodeId === null || !answered.some((node) => node.nodeId === nodeId));
  printJson({
    madeAt: new Date().toISOString(),
    madeBy: `rivulet ${RELEASE}`,
    missing,
    failedRequests: failures.map(messageOf),
    nodes: answered,
  });
  for (const { reason } of missing) note(`The report lacks a node. ${reason}`);
}

async function reportAt(nodes: Nodes, origin: string): Promise<ClusterReport> {
  const body = await nodes.ask(origin, "GET", "/cluster/report", "get a report", REPORT_TIMEOUT_MS);
  if (reportShape.safeParse(body).success) return body as ClusterReport;
  throw notRivulet(origin);
}

function oneForEach<T>(items: readonly T[], keyOf: (item: T) => unknown): T[] {
  return Array.from(Map.groupBy(items, keyOf).values(), ([first]) => first);
}
