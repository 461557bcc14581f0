/** Replies that carry records, and so count against a quota and the bound on what slow readers hold. */
import { undoOfReply } from "./backed_up_sockets.ts";
import { replyTypeFor } from "./formats.ts";
import { CHUNK_BYTES, Payload } from "./payload.ts";
import type { Context } from "./route.ts";
import type { Source } from "./slow_readers.ts";

type ReplyContext = Pick<Context, "services" | "request" | "account">;

export function pageReply(context: ReplyContext, page: Payload): Response {
  return payloadReply(context, page, { "content-type": replyTypeFor(context.request) });
}

/** For an instance, which must not move past the records unless they are all sent. */
export async function instancePageReply(
  context: ReplyContext,
  page: Payload,
  source: Required<Omit<Source, "next">>,
): Promise<Response> {
  const { request } = context;
  const isWanted = () => request.method !== "HEAD" && !request.signal.aborted;
  if (isWanted() && page.length <= CHUNK_BYTES && !await source.mayFinish()) {
    return pageReply(context, Payload.ofText("[]\n"));
  }
  if (!isWanted()) await source.cancel();
  if (page.length > CHUNK_BYTES) undoOfReply.set(request, source.cancel);
  return payloadReply(context, page, { "content-type": replyTypeFor(request) }, source);
}

export function payloadReply(
  { services, request, account }: ReplyContext,
  page: Payload,
  headers: Record<string, string>,
  source?: Source,
): Response {
  account.charge("consumer_byte_rate", page.length);
  if (page.length <= CHUNK_BYTES) return new Response(page.nextChunk(), { headers });
  // The body of a reply to HEAD is dropped without being cancelled.
  const body = request.method === "HEAD" ? new ReadableStream() : services.slowReaders.stream(page, source);
  return new Response(body, { headers: { ...headers, "content-length": `${page.length}` } });
}
