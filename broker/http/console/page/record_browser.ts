/** Chooses which records to show. The address holds the choice: `start`, `time` or `offset`, `partition`, `key` and `text`. */
import { useLayoutEffect, useState } from "preact/hooks";
import type { Topic } from "./api.ts";
import { localTime, zone } from "./format.ts";
import { LiveRecords } from "./live_records.ts";
import { setParameters, useParameters } from "./navigation.ts";
import { PagedRecords } from "./paged_records.ts";
import { button, type Child, div, form, input, option, select, view } from "./tags.ts";
import { field } from "./widgets.ts";

const STARTS = { newest: "Newest", oldest: "Oldest", time: "At a time", offset: "At an offset" };
const HOUR_MS = 3_600_000;
const MAX_SOUGHT_LENGTH = 1000;

export function RecordBrowser({ topic }: { topic: Topic }): Child {
  const { start: edge, partition, time, offset, key, text, next, previous } = useParameters();
  const start = offset ? "offset" : time ? "time" : edge === "oldest" ? "oldest" : "newest";
  const asked = { start, partition, time, offset, key, text };
  const id = JSON.stringify(asked);
  // "Show" reads afresh, also when nothing has changed.
  const [showCount, setShowCount] = useState(0);
  const query = {
    order: start === "newest" ? "newest" : "oldest",
    partition: offset ? partition ?? 0 : partition,
    from: offset ? undefined : time,
    offset,
    key,
    text,
  };
  const shown = { key: `${showCount} ${id}`, topic: topic.name };
  return div(
    { class: "browser" },
    view(SeekForm, {
      asked,
      id,
      lastPartition: topic.partitions.length - 1,
      onShow: () => setShowCount(showCount + 1),
    }),
    start === "newest" && !(key || text || next || previous)
      ? view(LiveRecords, { ...shown, partition })
      : view(PagedRecords, { ...shown, query }),
  );
}

interface FormProps {
  readonly asked: Partial<Record<string, string>>;
  /** Changes whenever `asked` does. */
  readonly id: string;
  readonly lastPartition: number;
  onShow(): void;
}

function SeekForm({ asked, id, lastPartition, onShow }: FormProps): Child {
  const draftOf = (): FormProps["asked"] => {
    const timeMs = asked.time ? Date.parse(asked.time) : Date.now() - HOUR_MS;
    return { ...asked, time: timeMs >= 0 ? localTime(timeMs).replace(" ", "T") : "" };
  };
  const [draft, setDraft] = useState(draftOf);
  // A plain effect runs a frame later, and would undo what has been entered meanwhile.
  useLayoutEffect(() => setDraft(draftOf()), [id]);
  const { start, partition, offset, key, text } = draft;
  const timeMs = Date.parse(draft.time ?? "");
  const bound = (name: string) => ({
    value: draft[name] ?? "",
    onInput: ({ currentTarget: { value } }: { currentTarget: { value: string } }) =>
      setDraft((draft) => ({ ...draft, [name]: value })),
  });
  const sought = (name: string, placeholder: string) =>
    input({ ...bound(name), type: "search", placeholder, maxLength: MAX_SOUGHT_LENGTH, autocapitalize: "off" });

  function onSubmit(event: Event) {
    event.preventDefault();
    setParameters({
      start: start === "oldest" ? start : undefined,
      partition: partition && Number(partition),
      time: start === "time" ? new Date(timeMs).toISOString() : undefined,
      offset: start === "offset" ? Number(offset) : undefined,
      key,
      text,
      next: undefined,
      previous: undefined,
      open: undefined,
    }, { isStep: true });
    onShow();
  }

  const placeholder = start === "offset" ? "0" : "All";
  return form(
    { class: "seek", onSubmit },
    field("Start", select(bound("start"), Object.entries(STARTS).map(([value, text]) => option({ value }, text)))),
    lastPartition > 0 &&
      field("Partition", input({ ...bound("partition"), type: "number", min: 0, max: lastPartition, placeholder })),
    start === "offset" &&
      field("Offset", input({ ...bound("offset"), class: "offset", type: "number", min: 0, required: true })),
    start === "time" && field(
      `Time (${zone(timeMs || undefined)})`,
      input({ ...bound("time"), type: "datetime-local", step: 1, max: "9999-12-31T00:00", required: true }),
    ),
    div(
      { class: "sought" },
      field("With the key", sought("key", "Any")),
      field("Containing", sought("text", "Any text")),
    ),
    button("Show"),
  );
}
