import { type Group, type Groups, urlOf } from "./api.ts";
import { count, plural } from "./format.ts";
import { activityOf, kindOf } from "./groups.ts";
import { linkTo } from "./navigation.ts";
import { tableOf } from "./table.ts";
import { a, type Child, view } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { blank, facts, pageHeading, titled, whenLoaded } from "./widgets.ts";

/** Taken from the list of all groups, since no URL's path can hold the names "", "." and "..". */
export function GroupPage({ name }: { name: string }): Child {
  const polled = usePoll<Groups>(urlOf("groups"));
  return [
    pageHeading(name || "(no name)", { parent: "Groups" }),
    whenLoaded(polled, ({ groups, complete }) => {
      const group = groups.find(({ group }) => group === name);
      if (group) {
        return group.partitions ? describe({ ...group, partitions: group.partitions }) : view(OneGroup, { name });
      }
      return complete
        ? blank("Not found", "There is no such group, or you may not describe it.")
        : blank("Not available right now", "A node that may hold this group is not answering.");
    }),
  ];
}

function OneGroup({ name }: { name: string }): Child {
  return whenLoaded(usePoll<Group>(urlOf(`groups/${encodeURIComponent(name)}`)), describe);
}

function describe(group: Group): Child {
  const { lag, partitions, members } = group;
  return [
    facts({ Kind: kindOf(group), State: activityOf(group), Lag: lag === null ? "Unknown" : plural(lag, "record") }),
    titled(
      "Progress",
      partitions.length > 0
        ? progressTable(group)
        : blank(group.type === "share" ? "Nothing is read yet" : "Nothing is committed yet"),
    ),
    members.length > 0 && titled("Members", memberTable(group)),
  ];
}

function progressTable({ type, partitions }: Group): Child {
  return tableOf({
    noun: "partitions",
    rows: partitions.toSorted((a, b) => a.topic.localeCompare(b.topic) || a.partition - b.partition),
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
      { title: "Lag", class: "number", cell: ({ lag }) => count(lag) },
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
