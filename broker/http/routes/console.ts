import * as z from "zod";
import { quote } from "../../../protocol/errors.ts";
import { HEARTBEAT_TOPIC } from "../../base/internal_topics.ts";
import { RELEASE } from "../../base/release.ts";
import { ANONYMOUS } from "../../security/guard.ts";
import type { Reportable } from "../../status/report.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { type Route, route } from "../route.ts";

/** None asks for the broker's services, so the console loads while the node waits for its cluster. */
export function consoleRoutes(node: Reportable): Route[] {
  const files = () => import("../console/files.ts");
  return [
    route({
      method: "GET",
      path: "/",
      summary: "The console, for a browser",
      // Other sites add parameters to the links that they show.
      input: z.object({}),
      needs: () => [],
      // Scripts for other proxies ask here whether the server is up.
      handle: async ({ request }) =>
        /^application\/(json|vnd\.kafka\.)/.test(request.headers.get("accept") ?? "")
          ? {}
          : (await files()).pageReply(),
      refusalForBrowser: async (reply) => (await import("../console/refusal.ts")).refusalPage(reply),
    }),
    route({
      method: "GET",
      path: "/whoami",
      summary: "Who is logged in, at which site, and the release of this node",
      input: z.strictObject({}),
      needs: () => [],
      handle({ access }) {
        const { config, services } = node.parts();
        const user = access.principal.replace(/^User:/, "");
        return {
          user: user === ANONYMOUS ? null : user,
          site: config.settings["site.name"] ?? config.cluster?.name ?? null,
          version: RELEASE,
          has_fleet: !!services?.metadata.image.topics.has(HEARTBEAT_TOPIC) &&
            access.may("Read", "topic", HEARTBEAT_TOPIC) && access.may("Describe", "cluster"),
        };
      },
    }),
    route({
      method: "GET",
      path: "/console/{file}",
      summary: "A script, style sheet or image of the console",
      input: z.strictObject({ file: z.string() }),
      needs: () => [],
      async handle({ input: { file } }) {
        const reply = (await files()).fileReply(file);
        if (!reply) throw new HttpError(HttpCode.NoSuchRoute, `The console has no file ${quote(file)}; it is at /`);
        return reply;
      },
    }),
  ];
}
