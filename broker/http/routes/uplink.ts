import * as z from "zod";
import { resendDeadLetters, uplinkStatus } from "../../uplink/status.ts";
import { jsonReply } from "../formats.ts";
import { type Route, route } from "../route.ts";

export function uplinkRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/uplink",
      summary: "The uplink's backlog, last error and problems",
      input: z.strictObject({}),
      needs: () => [["Describe", "cluster"]],
      async handle({ services, access }) {
        const status = await uplinkStatus(services);
        if (!status) return { state: "off" };
        return { ...status, topics: status.topics.filter(({ topic }) => access.may("Describe", "topic", topic)) };
      },
    }),
    route({
      method: "POST",
      path: "/uplink/resend",
      summary: "Start to forward the dead letters again",
      input: z.strictObject({}),
      needs: () => [["Alter", "cluster"]],
      handle: async ({ services }) => jsonReply(await resendDeadLetters(services), 202),
    }),
  ];
}
