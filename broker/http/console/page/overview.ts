import {
  type ClusterStatus,
  type DownlinkStatus,
  type Off,
  type PartitionStatus,
  type UplinkStatus,
  urlOf,
  type Vitals,
} from "./api.ts";
import { Chart } from "./chart.ts";
import { bytes, roughCount } from "./format.ts";
import { type Health, healthPanel } from "./health.ts";
import { nodeCard } from "./node_card.ts";
import { replicaChips, stateBadge, WORST_FIRST } from "./partitions.ts";
import { linkTo } from "./navigation.ts";
import { tableOf } from "./table.ts";
import { a, type Child, div, ul, view } from "./tags.ts";
import type { Sample } from "./throughput.ts";
import { downlinkCard, uplinkCard } from "./links.ts";
import { type Polled, usePoll } from "./use_poll.ts";
import { titled } from "./widgets.ts";

interface Props {
  readonly health: Health;
  readonly cluster?: ClusterStatus;
  readonly vitals: Polled<Vitals>;
  readonly samples: readonly Sample[];
}

export function Overview({ health, cluster, vitals, samples }: Props): Child {
  const uplink = usePoll<UplinkStatus | Off>(urlOf("uplink"));
  const downlink = usePoll<DownlinkStatus | Off>(urlOf("downlink"));
  const fresh = vitals.error ? undefined : vitals.data;
  const cards = cluster?.nodes.map((node) => nodeCard(node, fresh?.nodes.find(({ id }) => id === node.id), cluster));
  return [
    healthPanel(health, uplink.data?.state === "off" ? null : uplink.data?.deadLetterTopic ?? null),
    !!cards?.length && titled("Nodes", ul({ class: "grid" }, cards)),
    uplinkCard(uplink),
    downlinkCard(downlink),
    vitals.data && div(
      { class: `grid charts ${fresh ? "" : "stale"}` },
      view(Chart, { title: "Records a second", measure: "records", samples, format: roughCount }),
      view(Chart, { title: "Bytes a second", measure: "bytes", samples, format: bytes }),
    ),
    !!cluster?.partitions.length && titled("Affected partitions", affected(cluster.partitions)),
  ];
}

function affected(partitions: readonly PartitionStatus[]): Child {
  return tableOf({
    noun: "partitions",
    rows: partitions.toSorted((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state)),
    textOf: ({ topic, partition, state }) => `${topic}-${partition} ${state}`,
    columns: [
      {
        title: "Partition",
        class: "name",
        cell: ({ topic, partition }) => a({ href: linkTo("topics", topic, "partitions") }, `${topic}-${partition}`),
      },
      { title: "State", cell: ({ state }) => stateBadge(state) },
      {
        title: "Replicas",
        class: "extra",
        cell: ({ replicas, leader, inSync }) =>
          replicaChips(
            replicas.map((broker) => ({ broker, leader: broker === leader, in_sync: inSync.includes(broker) })),
          ),
      },
    ],
  });
}
