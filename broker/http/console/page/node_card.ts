import type { Disk, NodeStatus, Vitals } from "./api.ts";
import { bytes, count, duration, plural } from "./format.ts";
import { type Child, div, li, p, span, strong } from "./tags.ts";
import { badge } from "./widgets.ts";

const HIGH_PERCENT = 90;

export function nodeCard(node: NodeStatus, vitals: Vitals["nodes"][number] | undefined, isSelf: boolean): Child {
  const roles = [
    node.host !== null && `${node.host.includes(":") ? `[${node.host}]` : node.host}:${node.port}`,
    node.isController && "controller",
    node.role === "witness" && "witness",
    node.leaving && "leaving",
    isSelf && "this node",
  ];
  return li(
    { class: "card node", key: node.id },
    div({ class: "spread" }, strong(`Node ${node.id}`), stateOf(node, vitals?.uptimeMs)),
    p({ class: "muted" }, roles.filter(Boolean).join(" · ")),
    node.role === "broker" && node.state !== "down" &&
      p(`Leads ${count(node.leaders)} of its ${plural(node.replicas, "partition")}`),
    vitals?.disks.map(diskUse),
  );
}

function stateOf({ state }: NodeStatus, uptimeMs: number | undefined): Child {
  if (state === "up") return badge("good", uptimeMs === undefined ? "Up" : `Up ${duration(uptimeMs)}`);
  return state === "down" ? badge("bad", "Down") : badge("warning", state === "waiting" ? "Waiting" : "Stopping");
}

function diskUse({ path, dataBytes, usedBytes, totalBytes, isOffline }: Disk): Child {
  const percent = Math.round(100 * usedBytes / Math.max(1, totalBytes));
  return div(
    { class: "disk" },
    isOffline ? badge("bad", "Disk offline") : [
      div({ class: "spread" }, span(`Disk ${percent}% full`), span(`${bytes(totalBytes - usedBytes)} free`)),
      div({ class: percent >= HIGH_PERCENT ? "gauge warning" : "gauge" }, div({ style: { width: `${percent}%` } })),
    ],
    p({ class: "muted" }, isOffline ? path : `${bytes(dataBytes)} of records in ${path}`),
  );
}
