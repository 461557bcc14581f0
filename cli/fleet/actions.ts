import { fleetMetrics } from "../../broker/fleet/metrics.ts";
import { fleetStatus, forgetSites } from "../../broker/fleet/topic.ts";
import { StartupError } from "../../host/mod.ts";
import { EXIT_CODE_FOR_PROBLEMS } from "../cluster/status.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { print, report } from "../print.ts";
import { named } from "../wording.ts";
import { describeFleet } from "./view.ts";

type FleetOptions = ConnectionOptions & OutputOptions & { readonly heartbeatTopic: string };

export async function status(options: FleetOptions & { prometheus?: boolean }): Promise<void> {
  const topic = options.heartbeatTopic;
  const fleet = await withClient(options, `read ${topic}`, (client) => fleetStatus(client, topic));
  if (options.prometheus) print(fleetMetrics(fleet).trimEnd().split("\n"));
  else report(options, fleet, describeFleet(fleet, topic));
  if (fleet.needsAttention) Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
}

export async function forget(names: readonly string[], options: FleetOptions): Promise<void> {
  const action = `forget ${named("site", names)}`;
  const { unknown } = await withClient(options, action, (client) => forgetSites(client, options.heartbeatTopic, names));
  if (unknown.length > 0) {
    throw new StartupError(
      `Nothing was changed: the centre has no heartbeat of ${
        named("site", unknown)
      }; rivulet fleet status lists them all`,
    );
  }
  report(options, { forgotten: names }, `Forgot ${named("site", names)}.`);
}
