import * as z from "zod";
import { quote } from "../../../protocol/errors.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { type Route, route } from "../route.ts";

/** Neither asks for the broker's services, so the console loads while the node waits for its cluster. */
export function consoleRoutes(): Route[] {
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
