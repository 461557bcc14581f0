import * as z from "zod";
import type { Membership } from "../../cluster/membership.ts";
import { clusterStatus } from "../../cluster/status.ts";
import type { BrokerConfig } from "../../config/mod.ts";
import type { Services } from "../../services.ts";
import { jsonReply } from "../formats.ts";
import { type Route, route, wholeNumber } from "../route.ts";

/** What there is of a node even while it waits for its cluster. */
export interface Node {
  membership(): Membership;
  services(): Services | undefined;
  metrics(): Promise<string>;
}

export function clusterRoutes(config: BrokerConfig, node: Node): Route[] {
  return [
    route({
      method: "GET",
      path: "/cluster",
      summary: "The cluster's problems, nodes and troubled partitions, also while this node waits",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      handle: () => clusterStatus(node.membership(), config, node.services()),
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
