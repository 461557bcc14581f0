/** How partitions and their replicas are shown. */
import type { ClusterStatus, Partition, PartitionStatus, Topic } from "./api.ts";
import { bytes, count, total } from "./format.ts";
import { tableOf } from "./table.ts";
import { type Child, p, span } from "./tags.ts";
import { badge } from "./widgets.ts";

type State = PartitionStatus["state"] | "disk full" | "healthy";

export const WORST_FIRST: readonly State[] = [
  "offline",
  "disk full",
  "read-only",
  "under-replicated",
  "moving",
  "healthy",
];

export function stateBadge(state: State): Child {
  const tone = state === "healthy"
    ? "good"
    : state === "moving"
    ? "quiet"
    : state === "under-replicated"
    ? "warning"
    : "bad";
  return badge(tone, state[0].toUpperCase() + state.slice(1));
}

export function isFull(cluster: ClusterStatus | undefined, nodeId: number): boolean {
  return cluster?.problemDetails.some((it) => it.kind === "disk-full" && it.nodeId === nodeId) ?? false;
}

/** Only the cluster's status, which a user may not be allowed to see, tells whether records are refused. */
function stateOf(
  topic: string,
  { partition, leader, end_offset, replicas }: Partition,
  cluster?: ClusterStatus,
): State {
  if (end_offset === null) return "offline";
  if (isFull(cluster, leader)) return "disk full";
  const reported = cluster && reportedStates(cluster).get(`${topic}-${partition}`);
  if (reported) return reported;
  return replicas.every(({ in_sync }) => in_sync) ? "healthy" : "under-replicated";
}

const statesByStatus = new WeakMap<ClusterStatus, Map<string, State>>();

function reportedStates(cluster: ClusterStatus): Map<string, State> {
  if (!statesByStatus.has(cluster)) {
    statesByStatus.set(cluster, new Map(cluster.partitions.map((it) => [`${it.topic}-${it.partition}`, it.state])));
  }
  return statesByStatus.get(cluster)!;
}

/** `offsets` is not a count of records, which are fewer where there is compaction or a transaction. */
export function summaryOf({ name, partitions }: Topic, cluster?: ClusterStatus) {
  const states = new Set(partitions.map((it) => stateOf(name, it, cluster)));
  return {
    state: WORST_FIRST.find((state) => states.has(state))!,
    offsets: total(partitions.map(usedOffsetsOf)),
    sizeBytes: total(partitions.map(({ size_bytes }) => size_bytes)),
    replicas: partitions[0].replicas.length,
  };
}

function usedOffsetsOf({ beginning_offset, end_offset, gap }: Partition): number | null {
  return end_offset === null
    ? null
    : end_offset - beginning_offset! - (gap ? gap.end_offset - gap.beginning_offset : 0);
}

/** Stands in for the columns that a phone leaves out. */
export function phoneLine(text: string): Child {
  return span({ class: "phone-only muted" }, text);
}

function extentOf({ beginning_offset, end_offset, size_bytes }: Partition): Child {
  return end_offset !== null &&
    [`First ${count(beginning_offset)}, next ${count(end_offset)}`, bytes(size_bytes)].map(phoneLine);
}

export function replicaChips(replicas: Partition["replicas"]): Child {
  return replicas.map(({ broker, leader, in_sync }) => {
    const meaning = `Node ${broker}, ${!in_sync ? "out of sync" : leader ? "leader" : "in sync"}`;
    const kind = !in_sync ? "behind" : leader ? "leader" : "";
    return span({ class: `chip ${kind}`, role: "img", title: meaning, "aria-label": meaning }, broker);
  });
}

export function partitionTable({ name, partitions }: Topic, cluster?: ClusterStatus): Child {
  const stateIn = (row: Partition) => stateOf(name, row, cluster);
  const key = (kind: string, text: string) => span(span({ class: `chip ${kind}`, "aria-hidden": true }, "n"), text);
  return [
    tableOf({
      noun: "partitions",
      rows: partitions.toSorted((a, b) => WORST_FIRST.indexOf(stateIn(a)) - WORST_FIRST.indexOf(stateIn(b))),
      textOf: (row) => `${row.partition} ${stateIn(row)}`,
      columns: [
        { title: "No.", cell: ({ partition }) => partition },
        { title: "State", cell: (row) => [stateBadge(stateIn(row)), extentOf(row)] },
        { title: "Replicas", cell: ({ replicas }) => replicaChips(replicas) },
        { title: "First offset", class: "number extra", cell: (row) => count(row.beginning_offset) },
        { title: "Next offset", class: "number extra", cell: (row) => count(row.end_offset) },
        { title: "Size", class: "number extra", cell: (row) => bytes(row.size_bytes) },
      ],
    }),
    partitions.map(({ partition, gap }) =>
      gap &&
      p(
        { class: "muted" },
        `After a loss, partition ${partition} went on at offset ${count(gap.end_offset)}. Those from ${
          count(gap.beginning_offset)
        } up to there hold no record.`,
      )
    ),
    p({ class: "legend muted" }, key("leader", "leader"), key("", "in sync"), key("behind", "out of sync")),
  ];
}
