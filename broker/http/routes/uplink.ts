import * as z from "zod";
import { uplinkStatus } from "../../uplink/status.ts";
import { type Route, route } from "../route.ts";

export function uplinkRoute(): Route {
  return route({
    method: "GET",
    path: "/uplink",
    summary: "The uplink's backlog, last success and last error",
    input: z.strictObject({}),
    needs: () => [["Describe", "cluster"]],
    async handle({ services, access }) {
      const status = await uplinkStatus(services);
      if (!status) return { state: "off" };
      return { ...status, topics: status.topics.filter(({ topic }) => access.may("Describe", "topic", topic)) };
    },
  });
}
