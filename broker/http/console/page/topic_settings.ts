/** A topic's settings, and what can be done to the topic itself. */
import { useState } from "preact/hooks";
import { request, type Topic, topicPath, urlOf } from "./api.ts";
import { confirmButton } from "./confirm.ts";
import { FormDialog } from "./form_dialog.ts";
import { bytes, duration, plural } from "./format.ts";
import { linkTo } from "./navigation.ts";
import { summaryOf } from "./partitions.ts";
import { tableOf } from "./table.ts";
import { type Child, code, div, input, p, span, strong, view, wbr } from "./tags.ts";
import { blank, field } from "./widgets.ts";

const REMOVES_RECORDS = "A lower limit soon removes the records beyond it, for good. -1 is no limit.";
const WARNINGS: Partial<Record<string, string>> = {
  "retention.ms": REMOVES_RECORDS,
  "retention.bytes": REMOVES_RECORDS,
  "cleanup.policy": "With compact, all but the latest record of each key go for good. With delete, old records do.",
  "min.insync.replicas": "A higher number refuses writes sooner when a node is down. A lower one keeps fewer copies.",
  "unclean.leader.election.enable": "With true, a failover may lose records that were acknowledged.",
};

type OnChanged = (topic: Topic, message: string) => void;

export function topicSettings(topic: Topic, onChanged: OnChanged): Child {
  const { configs = {}, own_configs: own = [], inert_configs: inert = [] } = topic;
  const rows = Object.entries(configs).sort();
  const isChangeable = (name: string) => !topic.fixed_configs?.includes(name) && !inert.includes(name);
  const originOf = (name: string) =>
    inert.includes(name)
      ? "has no effect here"
      : own.includes(name) && (topic.is_copy && !isChangeable(name) ? "follows the original" : "set for this topic");
  return [
    rows.length === 0 ? blank("You do not have access to this", "It takes DescribeConfigs on the topic.") : tableOf({
      noun: "settings",
      rows,
      textOf: ([name]) => name,
      columns: [
        { title: "Setting", class: "name", cell: ([name]) => (own.includes(name) ? strong : span)(breakable(name)) },
        {
          title: "Value",
          class: "name",
          cell: ([name, value]) => [value, span({ class: "muted aside" }, remarkOn(name, value, originOf(name)))],
        },
        {
          title: "",
          class: "number setting",
          cell: ([name, value]) => isChangeable(name) && changeDialog(topic, name, value, onChanged),
        },
      ],
    }),
    div(deleteButton(topic)),
  ];
}

function breakable(name: string): Child {
  return name.split(/(?<=\.)/).map((word) => [word, wbr()]);
}

function remarkOn(name: string, value: string | null, origin: string | false): string {
  const amount = Number(value);
  const meaning = amount >= 2 ** 63 || (amount === -1 && name.startsWith("retention."))
    ? "no limit"
    : name.endsWith(".ms") && amount > 0
    ? amount < 60_000 ? plural(amount, "millisecond") : duration(amount)
    : name.endsWith(".bytes") && amount >= 1000 && bytes(amount);
  return [meaning, origin].filter(Boolean).join(", ");
}

function changeDialog(topic: Topic, name: string, old: string | null, onChanged: OnChanged): Child {
  return view(FormDialog, {
    key: name,
    title: `Change ${name}`,
    opener: "Change",
    verb: "Change it",
    look: "plain",
    fields: [
      p("In ", strong(topic.name), " it is now ", old ? code(old) : "empty", ". ", WARNINGS[name]),
      view(NewValue, { name, old }),
    ],
    async submit({ value = "" }) {
      const body = JSON.stringify({ configs: { [name]: value.trim() || null } });
      const changed = await request<Topic>(urlOf(topicPath(topic.name)), { method: "PATCH", body });
      onChanged(changed, `${name} is now ${changed.configs?.[name] || "empty"}.`);
    },
  });
}

/** Says what the number means while it is typed, since a retention of "7" is not a week. */
function NewValue({ name, old }: { name: string; old: string | null }): Child {
  const [typed, setTyped] = useState("");
  const meaning = /^-?\d+$/.test(typed) && remarkOn(name, typed, false);
  return [
    field(
      "New value, or nothing for the broker’s default",
      input({
        name: "value",
        defaultValue: old ?? "",
        autocomplete: "off",
        autocapitalize: "off",
        // Also on focus, since the dialog resets its form when it opens.
        onFocus: ({ currentTarget }) => setTyped(currentTarget.value.trim()),
        onInput: ({ currentTarget }) => setTyped(currentTarget.value.trim()),
      }),
    ),
    p({ class: "muted", "aria-live": "polite" }, meaning && `That is ${meaning}.`),
  ];
}

function deleteButton(topic: Topic): Child {
  const { sizeBytes } = summaryOf(topic);
  const records = `its records${sizeBytes ? ` (${bytes(sizeBytes)})` : ""}`;
  return confirmButton({
    title: "Delete the topic",
    verb: "Delete",
    isDestructive: true,
    consequence: [
      "This deletes ",
      strong(topic.name),
      ` from every node, with ${records} and the groups’ places in it. `,
      topic.is_copy
        ? "The downlink copies it again, if it is still set to and the original exists."
        : "Records that the uplink has yet to forward go too. It cannot be undone.",
    ],
    fields: field("Type its name", input({ name: "name", required: true, autocomplete: "off", autocapitalize: "off" })),
    async submit({ name }) {
      if (name?.trim() !== topic.name) throw new Error("That is not the name of this topic");
      await request(urlOf(topicPath(topic.name)), { method: "DELETE" });
      location.hash = linkTo("topics");
    },
  });
}
