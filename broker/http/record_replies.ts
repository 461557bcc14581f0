/** Replies that carry records, and so count against the bound on what slow readers hold. */
import { replyTypeFor } from "./formats.ts";
import type { Context } from "./route.ts";
import { CHUNK_BYTES, type Source } from "./slow_readers.ts";

type Asker = Pick<Context, "services" | "request">;

const encoder = new TextEncoder();

export function pageReply(asker: Asker, json: string, source?: Source): Response {
  return bytesReply(asker, encoder.encode(`${json}\n`), { "content-type": replyTypeFor(asker.request) }, source);
}

/** Keeps `bytes`, which should not be a view of something larger. */
export function bytesReply(
  { services, request }: Asker,
  bytes: Uint8Array<ArrayBuffer>,
  headers: Record<string, string>,
  source?: Source,
): Response {
  // The body of a reply to HEAD is dropped without being cancelled.
  if (bytes.length <= CHUNK_BYTES || request.method === "HEAD") return new Response(bytes, { headers });
  return new Response(services.slowReaders.stream(bytes, source), {
    headers: { ...headers, "content-length": `${bytes.length}` },
  });
}
