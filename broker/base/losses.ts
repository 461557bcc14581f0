/** Merges losses, so that any number of events fits in a few kilobytes. */
import type { Random } from "../../host/mod.ts";
import type { Loss, LossReport } from "./problem.ts";

/** The largest size of a list of losses, as JSON. Past this, further topics share one entry for each kind. */
export const MAX_LOSSES_BYTES = 7 * 1024;
/** Small enough that one entry of each kind always fits. */
const MAX_SUMMARY_BYTES = 400;
const MAX_PARTITIONS = 16;

export function lossOf({ kind, topic, partition, records, summary }: LossReport, random: Random, wallMs: number): Loss {
  return {
    id: random.bytes(4).toHex(),
    kind,
    topic,
    partitions: partition === undefined ? [] : [partition],
    events: 1,
    records,
    summary: shortened(summary),
    lastMs: Math.round(wallMs),
  };
}

/** Adds up the losses of each kind and topic. Later ones come later in `losses`. */
export function mergeLosses(losses: readonly Loss[]): Loss[] {
  const groups = Map.groupBy(losses, ({ kind, topic }) => `${kind} ${topic ?? ""}`);
  const merged = Array.from(groups.values(), (group) => group.reduce(sum));
  const named = merged.filter(({ topic }) => topic !== undefined);
  const bytes = bytesAsJson(merged);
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

function shortened(summary: string): string {
  let kept = summary.slice(0, MAX_SUMMARY_BYTES);
  while (bytesAsJson(kept) > MAX_SUMMARY_BYTES) kept = kept.slice(0, -1);
  return kept === summary ? summary : `${kept}…`;
}

function bytesAsJson(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length;
}
