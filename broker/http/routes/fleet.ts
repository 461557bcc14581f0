import * as z from "zod";
import { Serial } from "../../../host/async.ts";
import { localFleetStatus } from "../../fleet/local_board.ts";
import { HEARTBEAT_TOPIC } from "../../base/internal_topics.ts";
import { name, type Route, route } from "../route.ts";

export function fleetRoute(): Route {
  // One at a time, so that one board bounds the memory.
  const reads = new Serial();
  return route({
    method: "GET",
    path: "/fleet",
    summary: "The state of every site that writes its heartbeat here, the worst first",
    input: z.strictObject({ topic: name().default(HEARTBEAT_TOPIC).describe("The sites' uplink.heartbeat.topic") }),
    needs: () => [["Describe", "cluster"]],
    async handle({ services, access, input }) {
      // Whether a topic of the caller's choice exists is not told without a permission.
      if (input.topic !== HEARTBEAT_TOPIC) access.require("Read", "topic", input.topic);
      const topic = services.metadata.image.topics.get(input.topic);
      if (!topic) return { state: "off" };
      access.require("Read", "topic", topic.name);
      return { state: "on", ...await reads.run(() => localFleetStatus(services, topic)) };
    },
  });
}
