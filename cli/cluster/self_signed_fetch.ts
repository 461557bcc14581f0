import { Buffer } from "node:buffer";
import process from "node:process";
import { connectSelfSigned } from "../../host/deno/self_signed.ts";
import type { ClientTls } from "../../host/mod.ts";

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
    return await new Promise((resolve, reject) => {
      process.getBuiltinModule("node:http").request({ ...options, host, port: url.port }, (reply) => {
        reply.toArray().then((chunks) =>
          new Response(chunks.length > 0 ? Buffer.concat(chunks) : null, { status: reply.statusCode })
        ).then(resolve, reject);
      }).on("error", reject).end(body);
    });
  } finally {
    socket.destroy();
  }
}
