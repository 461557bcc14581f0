/** Records as lines that unfold. The one that was opened last is `open` in the address. */
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, topicPath, urlOf } from "./api.ts";
import { bytes, count, plural, time } from "./format.ts";
import { indentJson } from "./indent_json.ts";
import { linkTo, setParameters, useParameters, withParameters } from "./navigation.ts";
import { block, decode, type Field, preview } from "./record_fields.ts";
import { idOf, readStep, type ShownRecord } from "./record_reads.ts";
import { a, type Child, dd, details, div, dl, dt, p, span, summary, view } from "./tags.ts";
import { whileMounted } from "./use_poll.ts";
import { note } from "./widgets.ts";

const MAX_SOUGHT_KEY_BYTES = 1000;

interface Props {
  readonly topic: string;
  readonly records: readonly ShownRecord[];
  /** In place of an empty list. */
  readonly otherwise?: Child;
  /** While the list is being filled, the open record may be still to come. */
  readonly isGrowing?: boolean;
  onInspect?(): void;
}

export function RecordList({ topic, records, otherwise, isGrowing, onInspect }: Props): Child {
  const { open } = useParameters();
  const isElsewhere = open !== undefined && !isGrowing && !records.some((record) => idOf(record) === open);
  return [
    isElsewhere && view(LinkedRecord, { key: open, topic, id: open }),
    records.length === 0 ? otherwise : div(
      { class: "card records" },
      div(
        { class: "record-line titles", "aria-hidden": true },
        ["Time", "Partition : offset", "Size", "Key", "Value"].map((title) => span(title)),
      ),
      records.map((record) =>
        view(RecordRow, { key: idOf(record), topic, record, isLinked: idOf(record) === open, onInspect })
      ),
    ),
  ];
}

/** The record that the address names, once newer ones have pushed it off the page. */
function LinkedRecord({ topic, id }: { topic: string; id: string }): Child {
  const [outcome, setOutcome] = useState<ShownRecord | string>();
  const [partition, offset = ""] = id.split(":");
  useEffect(() =>
    whileMounted(async (signal) => {
      const missing = `The record at offset ${offset} of partition ${partition} cannot be shown`;
      setOutcome(
        await readStep(topic, { partition, offset, limit: 1 }, signal).then(
          ({ records: [record] }) => record && idOf(record) === id ? record : `${missing}. It is no longer there.`,
          ({ message }: ApiError) => `${missing}. ${message}.`,
        ),
      );
    }), []);
  if (typeof outcome === "string") return note(outcome);
  return outcome && [
    p({ class: "muted" }, "The record in this address, which is not on the page below:"),
    div({ class: "card records linked" }, view(RecordRow, { topic, record: outcome, isLinked: true })),
  ];
}

function RecordRow(
  { topic, record, isLinked, onInspect }: { topic: string; record: ShownRecord; isLinked: boolean; onInspect?(): void },
): Child {
  const [isOpen, setOpen] = useState(isLinked);
  const line = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (!isLinked || document.activeElement === line.current) return;
    setOpen(true);
    line.current!.focus({ preventScroll: true });
    line.current!.parentElement!.scrollIntoView({ block: "nearest" });
  }, [isLinked]);

  function onClick(event: Event) {
    event.preventDefault();
    onInspect?.();
    setOpen(!isOpen);
    if (!isOpen || isLinked) setParameters({ open: isOpen ? undefined : idOf(record) });
  }

  return details(
    { open: isOpen },
    summary(
      { ref: line, class: "record-line", onFocus: onInspect, onClick },
      span({ class: "muted" }, time(record.timestamp)),
      span({ class: "muted" }, `${record.partition} : ${record.offset}`),
      span({ class: "muted" }, bytes((record.key?.length ?? 0) + (record.value?.length ?? 0))),
      record.key ? preview(record.key) : span({ class: "muted absent" }, "–"),
      preview(record.value, { isValue: true }),
    ),
    isOpen && whole(topic, record),
  );
}

function whole(topic: string, { partition, offset, key, value, headers, headerCount }: ShownRecord): Child {
  const href = urlOf(`${topicPath(topic)}/partitions/${partition}/records/${offset}`);
  const soughtKey = key && key.length <= MAX_SOUGHT_KEY_BYTES && decode(key);
  const titled = (title: string, field: Field | null) =>
    dt(field ? `${title}, ${plural(field.length, "byte")}` : title);
  return div(
    { class: "record" },
    dl(
      key && [titled("Key", key), dd(block(key))],
      headers.map(({ name, value }) => [dt("Header ", preview(name)), dd(block(value))]),
      titled("Value", value),
      dd(block(value, indentJson)),
    ),
    headerCount > headers.length &&
      p({ class: "muted" }, `${count(headerCount - headers.length)} more headers are not shown.`),
    div(
      { class: "links" },
      value && a({ href, download: `${topic}-${partition}-${offset}` }, "Download the value"),
      soughtKey && a({ href: withParameters(linkTo("topics", topic), { key: soughtKey }) }, "All with this key"),
    ),
  );
}
