/** Replies that carry records, and so count against a quota and the bound on what slow readers hold. */
import { replyTypeFor } from "./formats.ts";
import type { Context } from "./route.ts";
import { CHUNK_BYTES, type Source } from "./slow_readers.ts";

type ReplyContext = Pick<Context, "services" | "request" | "account">;

const encoder = new TextEncoder();

export function pageReply(context: ReplyContext, json: string): Response {
  return bytesReply(context, encoder.encode(`${json}\n`), { "content-type": replyTypeFor(context.request) });
}

/** For an instance, which must not move past the records unless they are all sent. */
export async function instancePageReply(
  context: ReplyContext,
  records: readonly string[],
  source: Required<Omit<Source, "next">>,
): Promise<Response> {
  const { request } = context;
  const bytes = encoder.encode(`[${records.join(",")}]\n`);
  const isWanted = () => request.method !== "HEAD" && !request.signal.aborted;
  if (isWanted() && bytes.length <= CHUNK_BYTES && !await source.mayFinish()) return pageReply(context, "[]");
  if (!isWanted()) await source.cancel();
  return bytesReply(context, bytes, { "content-type": replyTypeFor(request) }, source);
}

/** Keeps `bytes`, which should not be a view of something larger. */
export function bytesReply(
  { services, request, account }: ReplyContext,
  bytes: Uint8Array<ArrayBuffer>,
  headers: Record<string, string>,
  source?: Source,
): Response {
  account.charge("consumer_byte_rate", bytes.length);
  // The body of a reply to HEAD is dropped without being cancelled.
  if (bytes.length <= CHUNK_BYTES || request.method === "HEAD") return new Response(bytes, { headers });
  return new Response(services.slowReaders.stream(bytes, source), {
    headers: { ...headers, "content-length": `${bytes.length}` },
  });
}
