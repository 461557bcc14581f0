/** What `/metrics` says of one node. Each part is there as soon as the node has what it describes. */
import type { Host } from "../../host/mod.ts";
import type { Membership } from "../cluster/membership.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Services } from "../services.ts";
import { Exposition } from "./exposition.ts";
import type { Meters } from "./meters.ts";
import { exposeCluster, exposeReplication } from "./metrics/cluster.ts";
import { exposeProcess } from "./metrics/process.ts";
import { exposeRequests } from "./metrics/requests.ts";
import { exposeCleaner, exposeDisks } from "./metrics/storage.ts";
import { exposeTopicsAndGroups } from "./metrics/topics.ts";
import { exposeUplink } from "./metrics/uplink.ts";

interface Scraped {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly meters: Meters;
  readonly connectionCount: number;
  readonly membership: Membership | undefined;
  readonly services: Services | undefined;
}

export async function scrape(
  { host, config, meters, connectionCount, membership, services }: Scraped,
): Promise<string> {
  const out = new Exposition();
  out.gauge("rivulet_ready", "Whether the node can take writes.", services !== undefined && !membership?.waitingFor);
  out.gauge("rivulet_uptime_seconds", "Time since the node started.", meters.uptimeMs / 1000);
  out.gauge("rivulet_kafka_connections", "Open connections of Kafka clients.", connectionCount);
  exposeRequests(out, meters);
  if (membership) exposeCluster(out, membership, config);
  if (services) {
    exposeReplication(out, services);
    exposeDisks(out, services);
    exposeCleaner(out, services);
    await exposeTopicsAndGroups(out, services);
    await exposeUplink(out, services);
  }
  exposeProcess(out, await host.measureProcess());
  return out.text;
}
