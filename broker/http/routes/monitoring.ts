import * as z from "zod";
import { EXPOSITION_TYPE } from "../../status/metrics/exposition.ts";
import { clusterReport, type Reportable } from "../../status/report.ts";
import { askEveryNode } from "../../status/vitals.ts";
import { type Route, route } from "../route.ts";

export function monitoringRoutes(node: Reportable): Route[] {
  return [
    route({
      method: "GET",
      path: "/metrics",
      summary: "This node's metrics for Prometheus, also while it waits",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      handle: async () => new Response(await node.metrics(), { headers: { "content-type": EXPOSITION_TYPE } }),
    }),
    route({
      method: "GET",
      path: "/cluster/report",
      summary: "The status, settings, versions and metrics of every node that answers, without secrets or records",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"], ["DescribeConfigs", "cluster"]],
      handle: () => clusterReport(node),
    }),
    route({
      method: "GET",
      path: "/cluster/vitals",
      summary: "The traffic and disk use of every node that answers within a second",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      handle: async ({ services }) => ({ nodes: (await askEveryNode(services)).map(({ vitals }) => vitals) }),
    }),
  ];
}
