import { type Group, post } from "./api.ts";
import { confirmButton } from "./confirm.ts";
import { zone } from "./format.ts";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Child, input, option, select, view } from "./tags.ts";
import { field } from "./widgets.ts";

export function resetButton({ group, partitions, uncommitted = [] }: Group, onReset: () => void): Child {
  const topics = [...new Set([...partitions, ...uncommitted].map(({ topic }) => topic))].sort();
  // No URL's path can hold the names "", "." and "..".
  return topics.length > 0 && !/^\.{0,2}$/.test(group) && confirmButton({
    title: "Reset offsets",
    verb: "Reset",
    isDestructive: true,
    consequence: "In every partition of the topic, the group goes on from the place that you choose. " +
      "It reads records again, or never sees those that it skips. Stop its consumers first.",
    fields: [field("Topic", select({ name: "topic" }, topics.map((it) => option({ key: it }, it)))), view(Target, {})],
    submit: ({ topic, to, time }) =>
      post(`groups/${encodeURIComponent(group)}/reset`, { topic, to: to === "time" ? new Date(time!) : to }).then(
        onReset,
      ),
  });
}

function Target(): Child {
  const [to, setTo] = useState("earliest");
  const element = useRef<HTMLSelectElement>(null);
  // Or the choice from before a Cancel would come back at the next poll, perhaps just before a click on Reset.
  useLayoutEffect(() => element.current!.form!.addEventListener("reset", () => setTo("earliest")), []);
  return [
    field(
      "Go on from",
      select(
        { ref: element, name: "to", value: to, onChange: ({ currentTarget }) => setTo(currentTarget.value) },
        option({ value: "earliest" }, "The oldest record"),
        option({ value: "time" }, "A time"),
        option({ value: "latest" }, "The end (skip the rest)"),
      ),
    ),
    to === "time" &&
    field(`Local time (now ${zone()})`, input({ name: "time", type: "datetime-local", required: true })),
  ];
}
