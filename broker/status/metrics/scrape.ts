/** What `/metrics` says of one node. Each part is there as soon as the node has what it describes. */
import type { Host } from "../../../host/mod.ts";
import { siteNameOf } from "../../config/mod.ts";
import type { Keystore } from "../../security/keystore.ts";
import { clusterStatus, type NodeParts, readinessOf } from "../cluster_status.ts";
import { exposeDownlink } from "./downlink.ts";
import { Exposition } from "./exposition.ts";
import type { MemoryBudget } from "../../base/memory_budget.ts";
import type { Meters } from "../../base/meters.ts";
import { RELEASE } from "../../base/release.ts";
import { exposeCluster, exposeReplication } from "./cluster.ts";
import { exposeProblems } from "./problems.ts";
import { exposeMemory, exposeProcess } from "./process.ts";
import { exposeRequests } from "./requests.ts";
import { exposeCleaner, exposeDisks } from "./storage.ts";
import { exposeTopicsAndGroups } from "./topics.ts";
import { exposeUplink } from "./uplink.ts";

interface Scraped extends NodeParts {
  readonly host: Host;
  readonly meters: Meters;
  readonly memory: MemoryBudget;
  readonly connectionCount: number;
  /** Undefined until the node serves. */
  readonly fetchSessions: { readonly count: number; readonly bytes: number } | undefined;
  /** By listener. Undefined until the ports are open. */
  readonly keystores: ReadonlyMap<string, Keystore> | undefined;
}

export async function scrape(node: Scraped): Promise<string> {
  const { host, meters, connectionCount, fetchSessions, membership, services } = node;
  const out = new Exposition();
  out.gauge("rivulet_ready", "Whether the node can take writes.", readinessOf(node).length === 0);
  out.gauge("rivulet_build_info", "Always 1. Its label is the running release.", [[{ version: RELEASE }, 1]]);
  out.gauge("rivulet_uptime_seconds", "Time since the node started.", meters.uptimeMs / 1000);
  out.gauge("rivulet_kafka_connections", "Open connections of Kafka clients.", connectionCount);
  out.gauge(
    "rivulet_certificate_expiry_timestamp_seconds",
    "When a listener's certificate, or an intermediate one, ends.",
    Array.from(
      node.keystores ?? [],
      ([listener, { server }]) => [{ listener }, server.validity.untilMs / 1000] as const,
    ),
  );
  if (fetchSessions) {
    out.gauge("rivulet_fetch_sessions", "Open fetch sessions of Kafka consumers.", fetchSessions.count);
    out.gauge("rivulet_fetch_session_bytes", "Their memory, as it counts towards the limit.", fetchSessions.bytes);
  }
  const site = siteNameOf(node.config.settings);
  if (site !== null) out.gauge("rivulet_site_info", "The site's name.", [[{ site }, 1]]);
  exposeRequests(out, meters);
  if (services) {
    exposeReplication(out, services);
    exposeDisks(out, services);
    exposeCleaner(out, services);
  }
  // These run concurrently, so that a silent node is waited for only once.
  const [status] = await Promise.all([
    clusterStatus(node),
    services &&
    exposeTopicsAndGroups(out, services).then(() => exposeUplink(out, services)).then(() =>
      exposeDownlink(out, services)
    ),
  ]);
  if (status.heartbeat) {
    const { ageMs } = status.heartbeat;
    const help = "Time since the site's heartbeat last reached the remote.";
    out.gauge("rivulet_site_heartbeat_age_seconds", help, ageMs === null ? undefined : ageMs / 1000);
  }
  exposeProblems(out, status.problemDetails);
  if (membership) exposeCluster(out, membership, status);
  exposeMemory(out, node.memory);
  exposeProcess(out, await host.measureProcess());
  return out.text;
}
