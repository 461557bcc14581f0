import { type Groups, type ListedGroup, urlOf } from "./api.ts";
import { count, plural } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { tableOf } from "./table.ts";
import { a, type Child } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { badge, blank, note, pageHeading, whenLoaded } from "./widgets.ts";

const REBALANCING = ["PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling"];

export function GroupsPage(): Child {
  const polled = usePoll<Groups>(urlOf("groups"));
  return [
    pageHeading("Groups"),
    whenLoaded(polled, ({ groups, complete }) => [
      !complete && note("A node is not answering, so some groups may be missing."),
      groups.length > 0 ? groupTable(groups) : complete && blank(
        "No groups to show",
        "A group appears once its consumers join or commit. If logins are on, you see only those that you may describe.",
      ),
    ]),
  ];
}

export function activityOf({ state, members, http_readers, lag, type }: ListedGroup): Child {
  if (REBALANCING.includes(state)) return badge("warning", "Rebalancing");
  const readers = members.length + http_readers;
  if (readers > 0) return badge("good", plural(readers, "reader"));
  // Scripts that take jobs are readers too, but nobody counts them.
  return badge(lag ? "warning" : "quiet", type === "share" ? "No members" : "No readers");
}

export function lagText(lag: number | null): string {
  return lag === null ? "unknown" : count(lag);
}

export function kindOf({ type }: ListedGroup): string {
  return type === "share" ? "Share group" : "Consumer group";
}

function groupTable(groups: readonly ListedGroup[]): Child {
  const topicsOf = ({ topics, topic_count }: ListedGroup) =>
    topic_count > topics.length ? plural(topic_count, "topic") : topics.join(", ");
  return tableOf({
    noun: "groups",
    rows: groups,
    textOf: ({ group }) => group,
    columns: [
      {
        title: "Group",
        class: "name",
        cell: ({ group }) => a({ href: linkTo("groups", group) }, group || "(no name)"),
      },
      { title: "Kind", class: "extra", cell: kindOf },
      { title: "State", cell: activityOf },
      { title: "Topics", class: "name extra", cell: topicsOf },
      { title: "Lag", class: "number", cell: ({ lag }) => lagText(lag) },
    ],
  });
}
