import * as z from "zod";
import { clusterStatus } from "../../status/cluster_status.ts";
import type { Reportable } from "../../status/report.ts";
import { jsonReply } from "../formats.ts";
import { type Route, route, wholeNumber } from "../route.ts";

export function clusterRoutes(node: Reportable): Route[] {
  return [
    route({
      method: "GET",
      path: "/cluster",
      summary: "The cluster's problems, nodes and troubled partitions, also while this node waits",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      handle: () => clusterStatus(node.parts()),
    }),
    route({
      method: "POST",
      path: "/cluster/acknowledge",
      summary: "Take losses off the list of problems, unless they have grown since they had these ids",
      input: z.strictObject({}),
      body: z.strictObject({ ids: z.array(z.string().max(64)).min(1).max(1000) }),
      needs: () => [["Alter", "cluster"]],
      handle: async ({ body, services }) => ({ acknowledged: await services.problems.acknowledge(body.ids) }),
    }),
    route({
      method: "DELETE",
      path: "/cluster/nodes/{id}",
      summary: "Start to decommission a node",
      input: z.strictObject({ id: wholeNumber() }),
      needs: () => [["Alter", "cluster"]],
      async handle({ input, services }) {
        await services.metadata.submit({ kind: "decommission", nodeId: input.id });
        return jsonReply({ status: "decommissioning" }, 202);
      },
    }),
    route({
      method: "GET",
      path: "/brokers",
      summary: "The ids of the brokers that are running",
      input: z.strictObject({}),
      needs: () => [],
      handle: ({ services }) => ({
        brokers: [...services.metadata.image.nodes.values()].filter((it) => it.status !== "fenced" && !it.isWitness)
          .map(({ id }) => id),
      }),
    }),
  ];
}
