import * as z from "zod";
import { free } from "../../../protocol/writer.ts";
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
      let part: Uint8Array | void;
      const next = async () => {
        // Deno has its own hold on a chunk by the time that it asks for more. A small part may share its buffer.
        if (part && part.length > CHUNK_BYTES) free(part);
        part = (await backup.parts.next()).value;
        return part ? Payload.ofOneChunk(part) : undefined;
      };
      const body = slowReaders.stream((await next())!, { next, cancel: () => backup[Symbol.dispose]() });
      return new Response(body, {
        headers: { "content-type": "application/x-tar", "cache-control": "no-store, no-transform" },
      });
    },
  });
}
