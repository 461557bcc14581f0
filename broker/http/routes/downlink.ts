import * as z from "zod";
import { downlinkStatus } from "../../downlink/status.ts";
import { type Route, route } from "../route.ts";

export function downlinkRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/downlink",
      summary: "The downlink's copies, lag, last error and problems",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      async handle({ services, access }) {
        const status = await downlinkStatus(services);
        if (!status) return { state: "off" };
        return { ...status, topics: status.topics.filter(({ topic }) => access.may("Describe", "topic", topic)) };
      },
    }),
  ];
}
