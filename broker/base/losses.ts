/** The arithmetic of losses, which keeps any number of events within a few kilobytes. */
import type { Random } from "../../host/mod.ts";
import type { Loss, LossReport } from "./problem.ts";

/** Of a list as JSON. Past this, further topics share one entry for each kind. */
export const MAX_LOSSES_BYTES = 15 * 1024;
const MAX_SUMMARY_LENGTH = 300;
const MAX_PARTITIONS = 16;

export function lossOf({ kind, topic, partition, records, summary }: LossReport, random: Random, wallMs: number): Loss {
  return {
    id: random.bytes(4).toHex(),
    kind,
    topic,
    partitions: partition === undefined ? [] : [partition],
    events: 1,
    records,
    summary: summary.length > MAX_SUMMARY_LENGTH ? `${summary.slice(0, MAX_SUMMARY_LENGTH - 1)}…` : summary,
    lastMs: Math.round(wallMs),
  };
}

/** Adds up the losses of each kind and topic. Later ones come later in `losses`. */
export function mergeLosses(losses: readonly Loss[]): Loss[] {
  const groups = Map.groupBy(losses, ({ kind, topic }) => `${kind} ${topic ?? ""}`);
  const merged = Array.from(groups.values(), (group) => group.reduce(sum));
  const named = merged.filter(({ topic }) => topic !== undefined);
  const bytes = new TextEncoder().encode(JSON.stringify(merged)).length;
  if (bytes <= MAX_LOSSES_BYTES || named.length === 0) return merged;
  const kept = new Set(named.slice(0, Math.floor(named.length * MAX_LOSSES_BYTES / bytes)));
  return mergeLosses(merged.map((loss) => kept.has(loss) ? loss : { ...loss, topic: undefined, partitions: [] }));
}

function sum(earlier: Loss, later: Loss): Loss {
  return {
    ...later,
    // A sum does not depend on the order in which the events arrive, so every node gives the same events the same id.
    id: ((parseInt(earlier.id, 16) + parseInt(later.id, 16)) >>> 0).toString(16).padStart(8, "0"),
    nodeId: earlier.nodeId === later.nodeId ? later.nodeId : undefined,
    partitions: [...new Set([...earlier.partitions, ...later.partitions])].slice(0, MAX_PARTITIONS),
    events: earlier.events + later.events,
    records: earlier.records === null || later.records === null ? null : earlier.records + later.records,
  };
}
