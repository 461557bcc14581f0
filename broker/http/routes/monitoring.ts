import * as z from "zod";
import { askEveryNode } from "../../monitoring/vitals.ts";
import { type Route, route } from "../route.ts";

export function monitoringRoutes(): Route[] {
  return [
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
