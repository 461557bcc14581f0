import { RELEASE } from "../base/release.ts";
import { downlinkStatus } from "../downlink/status.ts";
import { hasDownlink } from "../metadata/copies.ts";
import { hasUplink } from "../metadata/uplink_scope.ts";
import type { ClusterStatus } from "../status/cluster_status.ts";
import type { StatusContext } from "../status/context.ts";
import type { DiskUse } from "../status/disks.ts";
import { type NodeReport, unlessSlow } from "../status/vitals.ts";
import { uplinkStatus } from "../uplink/status.ts";
import { type Heartbeat, MAX_PROBLEMS, MAX_TEXT_LENGTH } from "./heartbeat.ts";

export type SiteDescription = Omit<Heartbeat, "intervalMs" | "reportingMs">;

/** `services` is undefined on a node that does not serve. */
export async function describeSite(
  { nodes, problemDetails }: ClusterStatus,
  reports: readonly NodeReport[],
  services: StatusContext | undefined,
): Promise<SiteDescription> {
  return {
    version: RELEASE,
    nodes: nodes.map(({ id, state }) => ({
      id,
      state,
      disk: fullestOf(reports.find(({ vitals }) => vitals.id === id)?.vitals.disks ?? []),
    })),
    uplinkBacklog: services ? await uplinkBacklogOf(services) : null,
    downlinkBacklog: services ? await downlinkBacklogOf(services) : null,
    problemCount: problemDetails.length,
    problems: problemDetails.slice(0, MAX_PROBLEMS).map(({ kind, severity, summary, nextStep }) => ({
      kind,
      severity,
      summary: shortened(summary),
      nextStep: shortened(nextStep),
    })),
  };
}

async function uplinkBacklogOf(services: StatusContext): Promise<Heartbeat["uplinkBacklog"]> {
  if (!hasUplink(services.metadata.image)) return undefined;
  const status = await unlessSlow(services.host.clock, uplinkStatus(services));
  return status?.isBacklogKnown ? status.backlog : null;
}

async function downlinkBacklogOf(services: StatusContext): Promise<Heartbeat["downlinkBacklog"]> {
  if (!hasDownlink(services.metadata.image)) return undefined;
  return (await unlessSlow(services.host.clock, downlinkStatus(services)))?.lag ?? null;
}

function fullestOf(disks: readonly DiskUse[]): Heartbeat["nodes"][number]["disk"] {
  const [disk] = disks.filter(({ totalBytes }) => totalBytes > 0 && Number.isFinite(totalBytes))
    .sort((a, b) => b.usedBytes / b.totalBytes - a.usedBytes / a.totalBytes);
  return disk && { usedBytes: Math.round(disk.usedBytes), totalBytes: Math.round(disk.totalBytes) };
}

function shortened(text: string): string {
  return text.length <= MAX_TEXT_LENGTH ? text : `${text.slice(0, MAX_TEXT_LENGTH - 1).toWellFormed()}…`;
}
