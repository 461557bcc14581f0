import { useState } from "preact/hooks";
import type { Query, Topic } from "./api.ts";
import { time } from "./format.ts";
import { LiveRecords } from "./live_records.ts";
import { PagedRecords } from "./paged_records.ts";
import { button, type Child, div, form, input, option, select, view } from "./tags.ts";
import { field } from "./widgets.ts";

const STARTS = { newest: "Newest, live", oldest: "Oldest", time: "At a time", offset: "At an offset" };
const HOUR_MS = 3_600_000;

type Start = keyof typeof STARTS;

/** Chooses where to read. Without `start`, what is shown follows the newest records. */
export function RecordBrowser({ topic }: { topic: Topic }): Child {
  const [start, setStart] = useState<Start>("newest");
  const [shown, setShown] = useState<{ key: number; partition?: number; start?: Query }>({ key: 0 });
  const [anHourAgo] = useState(() => time(Date.now() - HOUR_MS).replace(" ", "T"));

  function onSubmit(event: Event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>;
    const partition = values.partition ? Number(values.partition) : undefined;
    const queries = {
      newest: undefined,
      oldest: { partition, from: "earliest" },
      time: { partition, from: values.time && new Date(values.time).toISOString() },
      offset: { partition: partition ?? 0, offset: values.offset },
    };
    setShown({ key: shown.key + 1, partition, start: queries[start] });
  }

  const max = topic.partitions.length - 1;
  return div(
    { class: "browser" },
    form(
      { class: "seek", onSubmit },
      field(
        "Start",
        select(
          { onChange: ({ currentTarget }) => setStart(currentTarget.value as Start) },
          Object.entries(STARTS).map(([value, text]) => option({ value }, text)),
        ),
      ),
      max > 0 && field(
        "Partition",
        input({ name: "partition", type: "number", min: 0, max, placeholder: start === "offset" ? "0" : "All" }),
      ),
      start === "offset" && field("Offset", input({ name: "offset", type: "number", min: 0, required: true })),
      start === "time" && field(
        "Local time",
        input({ name: "time", type: "datetime-local", step: 1, required: true, defaultValue: anHourAgo }),
      ),
      button("Show"),
    ),
    shown.start
      ? view(PagedRecords, { key: shown.key, topic: topic.name, start: shown.start })
      : view(LiveRecords, { key: shown.key, topic: topic.name, partition: shown.partition }),
  );
}
