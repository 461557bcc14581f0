/** How the commands for a running cluster reach a node: by its HTTP port, which answers even while the node waits. */
import * as z from "zod";
import type { ClusterStatus } from "../../broker/cluster/status.ts";
import { httpPortFor } from "../../broker/config/addresses.ts";
import { type Address, formatAddress, messageOf, StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";

export interface NodeOptions {
  readonly url?: string;
  readonly bootstrapServer?: string;
}

const LOCAL_BROKER = "127.0.0.1:9092";
const STATUS_TIMEOUT_MS = 5000;

/** Enough to tell Rivulet from whatever else may have the port. */
const statusShape = z.object({
  nodes: z.array(z.object({ id: z.number() })),
  partitions: z.array(z.object({ replicas: z.array(z.number()), inSync: z.array(z.number()) })),
  problems: z.array(z.string()),
  risks: z.array(z.string()),
  dropped: z.object({ records: z.number(), bytes: z.number() }),
});
const refusalShape = z.object({ error_code: z.number(), message: z.string() });

/** The HTTP origins to try, in order. */
export function originsOf({ url, bootstrapServer = LOCAL_BROKER }: NodeOptions): string[] {
  if (url !== undefined) {
    const parsed = URL.parse(url.includes("://") ? url : `http://${url}`);
    if (parsed && /^https?:$/.test(parsed.protocol)) return [parsed.origin];
    throw new StartupError(
      `--url: Cannot use ${quote(url)}: it is no HTTP address; write one like http://127.0.0.1:8082`,
    );
  }
  return bootstrapServer.split(",").map((server) => {
    const parsed = URL.parse(`kafka://${server.trim()}`);
    if (parsed?.port) return originBeside({ host: parsed.hostname.replace(/^\[|\]$/g, ""), port: Number(parsed.port) });
    throw new StartupError(`--bootstrap-server: Cannot use ${quote(server)}: write host:port, like ${LOCAL_BROKER}`);
  });
}

/** Where a broker with this Kafka address has its HTTP port, unless it was given another. */
export function originBeside(kafka: Address): string {
  return `http://${formatAddress({ host: kafka.host, port: httpPortFor(kafka) })}`;
}

/** Asks each in turn until one answers, or throws why the first did not. */
export async function firstStatus(origins: readonly string[]): Promise<{ origin: string; status: ClusterStatus }> {
  let failure: unknown;
  for (const origin of origins) {
    try {
      return { origin, status: await statusAt(origin) };
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

export async function statusAt(origin: string): Promise<ClusterStatus> {
  const body = await ask(origin, "GET", "/cluster", "get the cluster's status", STATUS_TIMEOUT_MS);
  if (statusShape.safeParse(body).success) return body as ClusterStatus;
  throw notRivulet(origin);
}

/** Returns the reply's JSON. `action` completes "Cannot ..." if the node refuses. */
export async function ask(
  origin: string,
  method: string,
  path: string,
  action: string,
  timeoutMs: number,
): Promise<unknown> {
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(origin + path, { method, signal, redirect: "manual" }).catch((error) => {
    const cause = signal.aborted ? `no answer came in ${timeoutMs / 1000} s` : rootCauseOf(error);
    const remedy = "check that the node runs, and that --url names its HTTP port or --bootstrap-server its Kafka port";
    throw new StartupError(`Cannot reach ${origin}: ${cause}; ${remedy}`, { cause: error });
  });
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok) return body;
  const refusal = refusalShape.safeParse(body).data;
  throw refusal ? new StartupError(`Cannot ${action}: ${refusal.message}`) : notRivulet(origin);
}

function notRivulet(origin: string): StartupError {
  return new StartupError(
    `Cannot use ${origin}: what answers there is not Rivulet; pass a node's HTTP port with --url`,
  );
}

/** `fetch` wraps the reason in several layers, each of which puts its own words before a colon. */
function rootCauseOf(error: unknown): string {
  if (error instanceof Error && error.cause) return rootCauseOf(error.cause);
  return messageOf(error).split(": ").at(-1)!.replace(/ \(os error \d+\)$/, "");
}
