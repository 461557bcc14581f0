import type { IncomingMessage } from "node:http";
import process from "node:process";
import { connectSelfSigned } from "../../host/deno/self_signed.ts";
import { countGarbage } from "../../host/deno/shed_memory.ts";
import type { ClientTls } from "../../host/mod.ts";

const STATUSES_WITHOUT_BODY = [204, 205, 304];

export interface HttpRequest {
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body?: string;
  readonly signal: AbortSignal;
}

/** As `fetch`, for a server whose self-signed certificate that refuses. Only the status and the body are kept. */
export async function fetchSelfSigned(url: URL, { body, ...request }: HttpRequest, tls: ClientTls): Promise<Response> {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const socket = await connectSelfSigned({ host, port: Number(url.port || 443) }, host, tls, request.signal);
  try {
    const options = { ...request, path: url.pathname + url.search, createConnection: () => socket };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      process.getBuiltinModule("node:http").request({ ...options, host, port: url.port }, resolve)
        .on("error", reject).end(body);
    });
    const status = reply.statusCode!;
    if (!STATUSES_WITHOUT_BODY.includes(status)) return new Response(bodyOf(reply, socket), { status });
    socket.destroy();
    return new Response(null, { status });
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** Reads only as fast as its own reader, since a backup may be larger than the memory. */
function bodyOf(reply: IncomingMessage, socket: { destroy(): void }): ReadableStream<Uint8Array> {
  const chunks = reply.once("close", () => socket.destroy())[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) return controller.close();
      countGarbage(value.length);
      // As with `fetch`, the reader owns the buffer, and Node's may be shared.
      controller.enqueue(new Uint8Array(value));
    },
    cancel: () => void socket.destroy(),
  });
}
