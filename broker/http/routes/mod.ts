import * as z from "zod";
import type { Reportable } from "../../status/report.ts";
import { openApiOf } from "../openapi.ts";
import { type Route, route } from "../route.ts";
import { backupRoute } from "./backup.ts";
import { clusterRoutes } from "./cluster.ts";
import { consoleRoutes } from "./console.ts";
import { consumerRoutes } from "./consumers.ts";
import { fleetRoute } from "./fleet.ts";
import { groupRoutes } from "./groups.ts";
import { jobRoutes } from "./jobs.ts";
import { monitoringRoutes } from "./monitoring.ts";
import { partitionReadRoutes } from "./partition_reads.ts";
import { produceRoutes } from "./produce.ts";
import { rawProduceRoute } from "./raw_produce.ts";
import { searchRoute } from "./search.ts";
import { topicReadRoute } from "./topic_reads.ts";
import { topicRoutes } from "./topics.ts";
import { downlinkRoutes } from "./downlink.ts";
import { uplinkRoutes } from "./uplink.ts";

/** Every route but the two probes. */
export function allRoutes(node: Reportable): Route[] {
  const routes: Route[] = [
    rawProduceRoute(),
    topicReadRoute(),
    searchRoute(),
    ...produceRoutes(),
    ...partitionReadRoutes(),
    ...topicRoutes(),
    ...groupRoutes(),
    ...jobRoutes(),
    ...consumerRoutes(),
    ...clusterRoutes(node),
    backupRoute(),
    ...monitoringRoutes(node),
    ...consoleRoutes(node),
    ...uplinkRoutes(),
    ...downlinkRoutes(),
    fleetRoute(),
    // The last two are Strimzi's.
    ...["/openapi.json", "/openapi", "/openapi/v3"].map((path) =>
      route({
        method: "GET",
        path,
        summary: "This description",
        input: z.strictObject({}),
        needs: () => [],
        handle: ({ baseUrl }) => openApiOf(routes, baseUrl),
      })
    ),
  ];
  return routes;
}
