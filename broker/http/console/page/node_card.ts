import type { ClusterStatus, Disk, NodeStatus, Vitals } from "./api.ts";
import { bytes, count, duration, plural } from "./format.ts";
import { isFull } from "./partitions.ts";
import { type Child, div, li, p, span, strong } from "./tags.ts";
import { badge } from "./widgets.ts";

const HIGH_PERCENT = 90;

export function nodeCard(node: NodeStatus, vitals: Vitals["nodes"][number] | undefined, cluster: ClusterStatus): Child {
  const hasFullDisk = isFull(cluster, node.id);
  const roles = [
    node.host !== null && `${node.host.includes(":") ? `[${node.host}]` : node.host}:${node.port}`,
    node.isController && "controller",
    node.role === "witness" && "witness",
    node.leaving && "leaving",
    node.id === cluster.nodeId && "this node",
    cluster.nodes.some(({ version }) => version !== null && version !== node.version) && node.version,
  ];
  return li(
    { class: "card node", key: node.id },
    div({ class: "spread" }, strong(`Node ${node.id}`), stateOf(node, vitals?.uptimeMs)),
    p({ class: "muted" }, roles.filter(Boolean).join(" · ")),
    node.role === "broker" && node.state === "up" &&
      p(`Leads ${count(node.leaders)} of its ${plural(node.replicas, "partition")}`),
    vitals?.disks.map((disk, _, disks) =>
      diskUse(disk, hasFullDisk && disks.every((it) => it.isOffline || roomOf(it) >= roomOf(disk)))
    ),
  );
}

function stateOf({ state }: NodeStatus, uptimeMs: number | undefined): Child {
  if (state === "up") return badge("good", uptimeMs === undefined ? "Up" : `Up ${duration(uptimeMs)}`);
  return state === "down" ? badge("bad", "Down") : badge("warning", state === "waiting" ? "Waiting" : "Stopping");
}

function roomOf({ totalBytes, usedBytes }: Disk): number {
  return Math.max(0, totalBytes - usedBytes);
}

function diskUse(disk: Disk, isRefusing: boolean): Child {
  const { path, dataBytes, usedBytes, totalBytes, isOffline } = disk;
  const percent = Math.min(100, Math.floor(100 * usedBytes / Math.max(1, totalBytes)));
  const tone = isRefusing ? "bad" : percent >= HIGH_PERCENT ? "warning" : "";
  return div(
    { class: "disk" },
    isOffline ? badge("bad", "Disk offline") : [
      div(
        { class: "spread" },
        isRefusing ? badge("bad", "Disk full") : span(`Disk ${percent}% full`),
        span(`${bytes(roomOf(disk))} free`),
      ),
      div({ class: `gauge ${tone}` }, div({ style: { width: `${percent}%` } })),
    ],
    p({ class: "muted" }, isOffline ? path : `${bytes(dataBytes)} of records in ${path}`),
  );
}
