import { type ClusterStatus, type Topic, urlOf } from "./api.ts";
import { CreateTopic } from "./create_topic.ts";
import { bytes, count, plural } from "./format.ts";
import { phoneLine, stateBadge, summaryOf, WORST_FIRST } from "./partitions.ts";
import { linkTo } from "./navigation.ts";
import { tableOf } from "./table.ts";
import { a, type Child, view } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { blank, pageHeading, whenLoaded } from "./widgets.ts";

export function Topics({ cluster }: { cluster?: ClusterStatus }): Child {
  const polled = usePoll<Topic[]>(urlOf("topics", { detail: "true" }));
  return [
    pageHeading("Topics", { action: view(CreateTopic, {}) }),
    whenLoaded(
      polled,
      (topics) =>
        topics.length > 0 ? topicTable(topics, cluster) : blank(
          "No topics to show",
          "Create one here. If logins are on, you see only the topics that you may describe.",
        ),
    ),
  ];
}

function topicTable(topics: readonly Topic[], cluster?: ClusterStatus): Child {
  return tableOf({
    noun: "topics",
    rows: topics.map((topic) => ({ ...topic, ...summaryOf(topic, cluster) }))
      .sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state)),
    textOf: ({ name }) => name,
    columns: [
      {
        title: "Topic",
        class: "name",
        cell: (
          { name, offsets, sizeBytes },
        ) => [
          a({ href: linkTo("topics", name) }, name),
          offsets !== null && phoneLine(`${plural(offsets, "offset")}, ${bytes(sizeBytes)}`),
        ],
      },
      { title: "State", cell: ({ state }) => stateBadge(state) },
      { title: "Partitions", class: "number extra", cell: ({ partitions }) => count(partitions.length) },
      { title: "Replicas", class: "number extra", cell: ({ replicas }) => replicas },
      { title: "Offsets", class: "number extra", cell: ({ offsets }) => count(offsets) },
      { title: "Size", class: "number extra", cell: ({ sizeBytes }) => bytes(sizeBytes) },
    ],
  });
}
