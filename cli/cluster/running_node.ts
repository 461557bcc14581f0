/** How the commands for a running cluster reach a node: by its HTTP port, which answers even while the node waits. */
import * as z from "zod";
import type { ClusterStatus } from "../../broker/status/cluster_status.ts";
import { httpPortFor } from "../../broker/config/addresses.ts";
import { isLoopback } from "../../broker/config/hosts.ts";
import { mayBeSelfSigned } from "../../host/deno/self_signed.ts";
import { authoritiesOf } from "../../host/deno/tls_client.ts";
import { type Address, formatAddress, messageOf, StartupError } from "../../host/mod.ts";
import type { ClientOptions } from "../../protocol/client/options.ts";
import { quote } from "../../protocol/errors.ts";
import { clientOptionsOf } from "../connect.ts";
import type { ConnectionOptions } from "../options.ts";
import { fetchSelfSigned, type HttpRequest } from "./self_signed_fetch.ts";

export interface NodeOptions extends ConnectionOptions {
  readonly url?: string;
}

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

class Unreachable extends StartupError {}

/** Asks nodes over HTTP, with the login and the certificates that a Kafka connection would use. */
export class Nodes {
  /** The HTTP origins that were named, in order. */
  readonly origins: readonly string[];
  #client?: Deno.HttpClient;

  private constructor(private readonly options: ClientOptions, url: string | undefined) {
    this.origins = url === undefined
      ? options.bootstrap.flatMap((address) => this.originsBeside(address))
      : [originOf(url, options.tls ? "https" : "http")];
  }

  static async of(options: NodeOptions): Promise<Nodes> {
    return new Nodes(await clientOptionsOf(options), options.url);
  }

  /** Where a broker with this Kafka address has its HTTP port, unless it was given another. */
  originsBeside(kafka: Address): string[] {
    // A node with TLS keeps HTTP plain if that listens on loopback alone. Off this machine, TLS is never given up.
    const schemes = !this.options.tls ? ["http"] : isLoopback(kafka.host) ? ["https", "http"] : ["https"];
    return schemes.map((scheme) => `${scheme}://${formatAddress({ host: kafka.host, port: httpPortFor(kafka) })}`);
  }

  /** Asks each in turn until one gives it. */
  async firstStatus(): Promise<{ origin: string; status: ClusterStatus }> {
    const failures: unknown[] = [];
    for (const origin of this.origins) {
      try {
        return { origin, status: await this.statusAt(origin) };
      } catch (error) {
        failures.push(error);
      }
    }
    throw mostTelling(failures);
  }

  async statusAt(origin: string): Promise<ClusterStatus> {
    const body = await this.ask(origin, "GET", "/cluster", "get the cluster's status", STATUS_TIMEOUT_MS);
    if (statusShape.safeParse(body).success) return body as ClusterStatus;
    throw notRivulet(origin);
  }

  /** Returns the reply's JSON. `action` completes "Cannot ..." if the node refuses. */
  async ask(
    origin: string,
    method: string,
    path: string,
    action: string,
    timeoutMs: number,
    json?: object,
  ): Promise<unknown> {
    const response = await this.request(origin, method, path, action, AbortSignal.timeout(timeoutMs), timeoutMs, json);
    return await response.json().catch(() => undefined);
  }

  /** As `ask`, but leaves the body unread. `signal` is taken to abort after `timeoutMs` without an answer. */
  async request(
    origin: string,
    method: string,
    path: string,
    action: string,
    signal: AbortSignal,
    timeoutMs: number,
    json?: object,
  ): Promise<Response> {
    const { credentials } = this.options;
    const send = (headers: Record<string, string>) =>
      this.#fetch(new URL(origin + path), {
        method,
        signal,
        headers: { ...headers, ...json && { "content-type": "application/json" } },
        body: json && JSON.stringify(json),
      }).catch((error) => {
        const cause = signal.aborted ? `no answer came in ${timeoutMs / 1000} s` : rootCauseOf(error);
        throw new Unreachable(`Cannot reach ${origin}: ${explain(cause)}`, { cause: error });
      });
    // The password goes only to a port that asks for it.
    let response = await send({});
    if (response.status === 401) {
      if (!credentials) {
        throw new StartupError(
          `Cannot ${action}: ${origin} wants a login; pass --user and set RIVULET_PASSWORD, or set RIVULET_ADMIN_PASSWORD`,
        );
      }
      await response.body?.cancel();
      response = await send({
        authorization: `Basic ${new TextEncoder().encode(`${credentials.name}:${credentials.password}`).toBase64()}`,
      });
    }
    if (response.ok) return response;
    const refusal = refusalShape.safeParse(await response.json().catch(() => undefined)).data;
    throw refusal ? new StartupError(`Cannot ${action}: ${refusal.message}`) : notRivulet(origin);
  }

  async #fetch(url: URL, request: HttpRequest): Promise<Response> {
    const { tls = {} } = this.options;
    if (url.protocol === "https:") this.#client ??= Deno.createHttpClient({ caCerts: authoritiesOf(tls) });
    try {
      return await fetch(url, { ...request, redirect: "manual", client: this.#client });
    } catch (error) {
      if (!mayBeSelfSigned(rootCauseOf(error), tls)) throw error;
      return await fetchSelfSigned(url, request, tls);
    }
  }
}

/** A refusal says more than a port that could not be reached. */
export function mostTelling(failures: readonly unknown[]): unknown {
  return failures.find((failure) => !(failure instanceof Unreachable)) ?? failures[0];
}

function originOf(url: string, defaultScheme: string): string {
  const parsed = URL.parse(url.includes("://") ? url : `${defaultScheme}://${url}`);
  if (parsed && /^https?:$/.test(parsed.protocol)) return parsed.origin;
  const shown = url.includes("@") ? "that" : quote(url); // It may hold a password.
  throw new StartupError(`--url: Cannot use ${shown}: it is no HTTP address; write one like http://127.0.0.1:8082`);
}

/** Chooses the advice. It goes by the wording, since `fetch` gives these failures no code. */
function explain(cause: string): string {
  if (/invalid HTTP version/.test(cause)) return "it may speak HTTPS; pass --ca-file or --tls, and no http:// in --url";
  if (/InvalidContentType/.test(cause)) {
    return "it does not speak HTTPS; give that node a keystore, or use http:// in --url";
  }
  if (/UnknownIssuer|BadSignature|CaUsedAsEndEntity|self-signed|truststore/.test(cause)) {
    return `its certificate is not from a trusted authority (${cause}); pass the authority's certificate as --ca-file`;
  }
  if (/not valid for name|certificate is for/.test(cause)) return `${cause}; reach the node by one of those`;
  if (/certificate (expired|has expired|not valid yet)/.test(cause)) {
    return `${cause}; check this machine's clock, or renew it`;
  }
  return `${cause}; check that the node runs, and that --url names its HTTP port or --bootstrap-server its Kafka port`;
}

export function notRivulet(origin: string): StartupError {
  return new StartupError(
    `Cannot use ${origin}: what answers there is not Rivulet; pass a node's HTTP port with --url`,
  );
}

/** `fetch` wraps the reason in several layers, each of which puts its own words before a colon. */
function rootCauseOf(error: unknown): string {
  if (error instanceof Error && error.cause) return rootCauseOf(error.cause);
  const message = messageOf(error);
  return /invalid peer certificate: (.*)/.exec(message)?.[1] ??
    message.split(": ").at(-1)!.replace(/ \(os error \d+\)$/, "");
}
