import { useState } from "preact/hooks";
import { type Group, type Groups, urlOf } from "./api.ts";
import { count, plural } from "./format.ts";
import { activityOf, kindOf, lagText } from "./groups.ts";
import { linkTo } from "./navigation.ts";
import { resetButton } from "./reset_group.ts";
import { tableOf } from "./table.ts";
import { a, type Child, div, p, view } from "./tags.ts";
import { POLL_MS, usePoll } from "./use_poll.ts";
import { blank, facts, note, pageHeading, titled, whenLoaded } from "./widgets.ts";

/** Taken from the list of all groups, since no URL's path can hold the names "", "." and "..". */
export function GroupPage({ name }: { name: string }): Child {
  const [resetCount, setResetCount] = useState(0);
  const onReset = () => setResetCount(resetCount + 1);
  const polled = usePoll<Groups>(urlOf("groups"), POLL_MS, resetCount);
  return [
    pageHeading(name || "(no name)", { parent: "Groups" }),
    resetCount > 0 && note("The offsets have been reset."),
    whenLoaded(polled, ({ groups, complete }) => {
      const group = groups.find(({ group }) => group === name);
      if (group) {
        return group.partitions
          ? describe({ ...group, partitions: group.partitions }, onReset)
          : view(OneGroup, { name, resetCount, onReset });
      }
      return complete
        ? blank("Not found", "There is no such group, or you may not describe it.")
        : blank("Not available right now", "A node that may hold this group is not answering.");
    }),
  ];
}

function OneGroup({ name, resetCount, onReset }: { name: string; resetCount: number; onReset(): void }): Child {
  const polled = usePoll<Group>(urlOf(`groups/${encodeURIComponent(name)}`), POLL_MS, resetCount);
  return whenLoaded(polled, (group) => describe(group, onReset));
}

function describe(group: Group, onReset: () => void): Child {
  const { lag, partitions, uncommitted, members, type } = group;
  return [
    facts({ Kind: kindOf(group), State: activityOf(group), Lag: lag === null ? "Unknown" : plural(lag, "record") }),
    type === "share" && members.length === 0 &&
    p({ class: "muted" }, "Scripts that take jobs over HTTP are not members, so some may be at work."),
    lag === null && p(
      { class: "muted" },
      "The lag is unknown while a partition has no leader, if the group reads a topic that you may not see, " +
        "or until it reads one.",
    ),
    titled(
      "Progress",
      partitions.length > 0 || uncommitted ? progressTable(group) : blank(
        "No offsets to show",
        `Nothing is ${type === "share" ? "read" : "committed"} in any topic that you may see.`,
      ),
    ),
    div(resetButton(group, onReset)),
    members.length > 0 && titled("Members", memberTable(group)),
  ];
}

function progressTable({ type, partitions, uncommitted = [] }: Group): Child {
  const rest = uncommitted.map(({ topic, partition_count, lag }) => {
    const partition = `${type === "share" ? "Unread" : "No commit"} (${count(partition_count)})`;
    return { topic, partition, offset: null, end_offset: null, lag };
  });
  return tableOf({
    noun: "partitions",
    rows: [...partitions, ...rest].sort((a, b) => (b.lag ?? Number.MAX_VALUE) - (a.lag ?? Number.MAX_VALUE)),
    textOf: ({ topic, partition }) => `${topic}-${partition}`,
    columns: [
      { title: "Topic", class: "name", cell: ({ topic }) => a({ href: linkTo("topics", topic) }, topic) },
      { title: "Partition", class: "number", cell: ({ partition }) => partition },
      {
        title: type === "share" ? "Start offset" : "Committed",
        class: "number extra",
        cell: ({ offset }) => count(offset),
      },
      { title: "Next offset", class: "number extra", cell: ({ end_offset }) => count(end_offset) },
      { title: "Lag", class: "number", cell: ({ lag }) => lagText(lag) },
    ],
  });
}

function memberTable({ members }: Group): Child {
  return tableOf({
    noun: "members",
    rows: members,
    textOf: ({ client_id, host }) => `${client_id} ${host}`,
    columns: [
      { title: "Client", class: "name", cell: ({ client_id }) => client_id },
      { title: "Host", class: "name", cell: ({ host }) => host },
      { title: "Member id", class: "name extra", cell: ({ id }) => id },
    ],
  });
}
