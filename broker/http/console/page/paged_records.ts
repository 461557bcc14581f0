import { useEffect, useState } from "preact/hooks";
import type { Query } from "./api.ts";
import { recordList } from "./record_list.ts";
import { offlineRemark, type Page, readPage } from "./record_reads.ts";
import { button, type Child, div, span } from "./tags.ts";
import { type Polled, whileMounted } from "./use_poll.ts";
import { blank, note, whenLoaded } from "./widgets.ts";

/** Records from a place onwards, a page at a time. */
export function PagedRecords({ topic, start }: { topic: string; start: Query }): Child {
  const [trail, setTrail] = useState([start]);
  const [read, setRead] = useState<Polled<Page>>({});
  const query = trail.at(-1)!;

  useEffect(() =>
    whileMounted(async (signal) => {
      setRead({});
      const outcome = await readPage(topic, query, signal).then((data) => ({ data }), (error) => ({ error }));
      if (!signal.aborted) setRead(outcome);
    }), [query]);

  const { data: page } = read;
  return [
    div(
      { class: "tail" },
      span({ class: "muted", role: "status" }, `Page ${trail.length}`),
      button({ disabled: trail.length === 1, onClick: () => setTrail(trail.slice(0, -1)) }, "Previous"),
      button({
        // Not `disabled`, which would take the keyboard's focus away while a page loads.
        "aria-disabled": !page?.records.length,
        onClick: () => page?.records.length && setTrail([...trail, { cursor: page.cursor }]),
      }, "Next"),
    ),
    page?.offline && note(offlineRemark(page)),
    whenLoaded(
      read,
      ({ records }) => records.length > 0 ? recordList(topic, records) : blank("No records from here on"),
    ),
  ];
}
