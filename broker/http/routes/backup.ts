import * as z from "zod";
import { CHUNK_BYTES, Payload } from "../payload.ts";
import { type Route, route } from "../route.ts";

export function backupRoute(): Route {
  return route({
    method: "POST",
    path: "/cluster/backup",
    summary: "A backup of the whole site, as a tar",
    input: z.strictObject({}),
    // It holds every record and every password's verifier. Whoever may alter the cluster can grant itself all the rest.
    needs: () => [["Alter", "cluster"]],
    async handle({ services: { backups, slowReaders } }) {
      const backup = await backups.begin();
      const next = async () => {
        const { value } = await backup.parts.next();
        // A payload frees its whole buffer, which a small part may share.
        return value ? Payload.ofBytes(value.length > CHUNK_BYTES ? value : new Uint8Array(value)) : undefined;
      };
      const body = slowReaders.stream((await next())!, { next, cancel: () => backup[Symbol.dispose]() });
      return new Response(body, { headers: { "content-type": "application/x-tar", "cache-control": "no-store" } });
    },
  });
}
