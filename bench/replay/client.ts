/** Drives replay.c, a client that sends ready-made requests and so leaves nearly all of the machine to the broker. */
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { type Api, frameRequest, frameResponse, type RequestInput, type ResponseInput } from "../../protocol/api.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import type { Part } from "../../protocol/writer.ts";
import { cachedDirectory } from "../../scripts/harness/cache.ts";
import { run } from "../../scripts/harness/command.ts";

const SOURCE = join(import.meta.dirname!, "replay.c");
const NO_LIMIT = 2 ** 32 - 1;
const DRAIN_TIMEOUT_MS = 120_000;

/** What one connection does. */
export interface Script<A extends Api = Api> {
  /** On loopback. */
  port: number;
  api: A;
  version: number;
  /** They are sent in a circle. */
  requests: RequestInput<A>[];
  inFlight: number;
  /** The shortest good reply, but with this in each of its error codes. That shows where the codes are. */
  replyWith(errorCode: ErrorCode): ResponseInput<A>;
}

/** Whichever comes first ends a run. */
export interface Limits {
  seconds: number;
  /** For each connection. */
  requests?: number;
}

export interface Replayed {
  seconds: number;
  /** The client's own. */
  cpuSeconds: number;
  replyBytes: number;
  /** For each script. Every request that was sent has been answered. */
  replies: number[];
}

/** Fails if any reply holds an error. */
export async function replay(scripts: Script[], { seconds, requests = NO_LIMIT }: Limits): Promise<Replayed> {
  const directory = await cachedDirectory("replay", [await Deno.readTextFile(SOURCE)], async (cwd) => {
    await run(["cc", "-O2", "-Wall", "-o", "replay", SOURCE], { cwd });
  });
  await using cleanup = new AsyncDisposableStack();
  const plan = cleanup.adopt(await Deno.makeTempFile(), (path) => Deno.remove(path));
  await Deno.writeFile(plan, Buffer.concat(scripts.flatMap((script) => encodeScript(script, requests))));
  const timeoutMs = seconds * 1000 + DRAIN_TIMEOUT_MS;
  return JSON.parse((await run([join(directory, "replay"), plan, `${seconds}`], { timeoutMs })).stdout);
}

/** As `struct script` in replay.c. */
function encodeScript({ port, api, version, requests, inFlight, replyWith }: Script, limit: number): Uint8Array[] {
  const frames = bytesOf(
    requests.flatMap((request, correlationId) =>
      frameRequest(api, { version, correlationId, clientId: "bench" }, request)
    ),
  );
  // UnknownServerError is -1, which differs from None in both of its bytes.
  const [good, bad] = [ErrorCode.None, ErrorCode.UnknownServerError]
    .map((code) => bytesOf(frameResponse(api, { version, correlationId: 0 }, replyWith(code))));
  const positions = [...good.keys().filter((at) => good[at] !== bad[at])].filter((_, index) => index % 2 === 0);
  const header = Uint32Array.of(port, inFlight, limit, good.length, frames.length, positions.length, ...positions);
  return [new Uint8Array(header.buffer), frames, new Uint8Array(-frames.length & 3)];
}

function bytesOf(parts: Part[]): Uint8Array {
  return Buffer.concat(parts as Uint8Array[]);
}
