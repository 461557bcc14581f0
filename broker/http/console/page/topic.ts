import { useLayoutEffect, useState } from "preact/hooks";
import { type ClusterStatus, type Topic, topicPath, urlOf } from "./api.ts";
import { bytes, count } from "./format.ts";
import { partitionTable, stateBadge, summaryOf } from "./partitions.ts";
import { linkTo } from "./navigation.ts";
import { RecordBrowser } from "./record_browser.ts";
import { SendRecord } from "./send_record.ts";
import { type Child, view } from "./tags.ts";
import { topicSettings } from "./topic_settings.ts";
import { usePoll } from "./use_poll.ts";
import { facts, note, pageHeading, tabs, whenLoaded } from "./widgets.ts";

const COPY = "Read-only: this is the downlink’s copy of a topic at the centre. Send records to the original.";

export function TopicPage({ name, tab, cluster }: { name: string; tab?: string; cluster?: ClusterStatus }): Child {
  const lastPolled = usePoll<Topic>(urlOf(topicPath(name)));
  // The reply to a change stands until the next poll.
  const [changed, setChanged] = useState<{ before?: Topic; data: Topic }>();
  const polled = changed && changed.before === lastPolled.data ? { data: changed.data } : lastPolled;
  const [receipt, setReceipt] = useState("");
  useLayoutEffect(() => setReceipt(""), [tab]);
  const onChanged = (data: Topic, message: string) => {
    setChanged({ before: lastPolled.data, data });
    setReceipt(message);
  };
  const action = polled.data && !polled.data.is_copy &&
    view(SendRecord, { topic: polled.data, cluster, onStored: setReceipt });
  const links = {
    Records: linkTo("topics", name),
    Partitions: linkTo("topics", name, "partitions"),
    Settings: linkTo("topics", name, "settings"),
  };
  return [
    pageHeading(name, { parent: "Topics", action }),
    polled.data?.is_copy && note(COPY),
    polled.data && receipt !== "" && note(receipt),
    whenLoaded(polled, (topic) => [
      topicFacts(topic, cluster),
      tabs("Topic", links, tab ? linkTo("topics", name, tab) : links.Records),
      tab === "partitions"
        ? partitionTable(topic, cluster)
        : tab === "settings"
        ? topicSettings(topic, onChanged)
        : view(RecordBrowser, { topic }),
    ]),
  ];
}

function topicFacts(topic: Topic, cluster?: ClusterStatus): Child {
  const { state, offsets, sizeBytes, replicas } = summaryOf(topic, cluster);
  return facts({
    State: stateBadge(state),
    Offsets: count(offsets),
    Size: bytes(sizeBytes),
    Partitions: count(topic.partitions.length),
    Replicas: replicas,
  });
}
