import { useState } from "preact/hooks";
import { type Topic, topicPath, urlOf } from "./api.ts";
import { bytes, count } from "./format.ts";
import { partitionTable, stateBadge, summaryOf } from "./partitions.ts";
import { linkTo } from "./navigation.ts";
import { RecordBrowser } from "./record_browser.ts";
import { SendRecord } from "./send_record.ts";
import { tableOf } from "./table.ts";
import { type Child, view } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { blank, facts, note, pageHeading, tabs, whenLoaded } from "./widgets.ts";

export function TopicPage({ name, tab }: { name: string; tab?: string }): Child {
  const polled = usePoll<Topic>(urlOf(topicPath(name)));
  const [receipt, setReceipt] = useState("");
  const action = polled.data && view(SendRecord, { topic: polled.data, onStored: setReceipt });
  const links = {
    Records: linkTo("topics", name),
    Partitions: linkTo("topics", name, "partitions"),
    Settings: linkTo("topics", name, "settings"),
  };
  return [
    pageHeading(name, { parent: "Topics", action }),
    receipt !== "" && note(receipt),
    whenLoaded(polled, (topic) => [
      topicFacts(topic),
      tabs("Topic", links, tab ? linkTo("topics", name, tab) : links.Records),
      tab === "partitions"
        ? partitionTable(topic)
        : tab === "settings"
        ? settings(topic)
        : view(RecordBrowser, { topic }),
    ]),
  ];
}

function topicFacts(topic: Topic): Child {
  const { state, offsets, sizeBytes, replicas } = summaryOf(topic);
  return facts({
    State: stateBadge(state),
    Offsets: count(offsets),
    Size: bytes(sizeBytes),
    Partitions: count(topic.partitions.length),
    Replicas: replicas,
  });
}

function settings({ configs = {} }: Topic): Child {
  const rows = Object.entries(configs).sort();
  if (rows.length === 0) return blank("You do not have access to this", "It takes DescribeConfigs on the topic.");
  return tableOf({
    noun: "settings",
    rows,
    textOf: ([name]) => name,
    columns: [
      { title: "Setting", class: "name", cell: ([name]) => name },
      { title: "Value", class: "name", cell: ([, value]) => value },
    ],
  });
}
