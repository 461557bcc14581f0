import { useState } from "preact/hooks";
import { topicPath, urlOf } from "./api.ts";
import { count, time } from "./format.ts";
import { indentJson } from "./indent_json.ts";
import { type Field, type ShownRecord } from "./record_reads.ts";
import { a, type Child, code, dd, details, div, dl, dt, p, pre, span, summary, view } from "./tags.ts";

const PREVIEW_LENGTH = 200;

export function recordList(topic: string, records: readonly ShownRecord[], onInspect?: () => void): Child {
  return div(
    { class: "card records" },
    div(
      { class: "record-line titles", "aria-hidden": true },
      ["Time", "Partition : offset", "Key", "Value"].map((title) => span(title)),
    ),
    records.map((record) => view(RecordRow, { key: `${record.partition}:${record.offset}`, topic, record, onInspect })),
  );
}

function RecordRow({ topic, record, onInspect }: { topic: string; record: ShownRecord; onInspect?(): void }): Child {
  const [isOpen, setOpen] = useState(false);
  return details(
    { onToggle: ({ currentTarget }) => setOpen(currentTarget.open) },
    summary(
      { class: "record-line", onFocus: onInspect, onClick: onInspect },
      span({ class: "muted" }, time(record.timestamp)),
      span({ class: "muted" }, `${record.partition} : ${record.offset}`),
      record.key ? preview(record.key) : span({ class: "muted absent" }, "–"),
      preview(record.value),
    ),
    isOpen && whole(topic, record),
  );
}

function preview(field: Field | null): Child {
  if (!field?.text) return span({ class: "muted" }, field ? "empty" : "null");
  return code(field.isBinary && span({ class: "tag" }, "base64"), field.text.slice(0, PREVIEW_LENGTH));
}

function whole(topic: string, { partition, offset, key, value, headers, headerCount }: ShownRecord): Child {
  const href = urlOf(`${topicPath(topic)}/partitions/${partition}/records/${offset}`);
  return div(
    { class: "record" },
    dl(
      key && [dt("Key"), dd(block(key))],
      headers.map(({ name, value }) => [dt("Header ", code(name.text.slice(0, PREVIEW_LENGTH))), dd(block(value))]),
      dt("Value"),
      dd(block(value, indentJson)),
    ),
    headerCount > headers.length &&
      p({ class: "muted" }, `${count(headerCount - headers.length)} more headers are not shown.`),
    value && a({ href, download: `${topic}-${partition}-${offset}` }, "Download the value"),
  );
}

function block(field: Field | null, layOut = (text: string) => text): Child {
  if (!field?.text) return preview(field);
  return [
    pre(field.isBinary ? field.text : layOut(field.text)),
    field.isBinary && p({ class: "muted" }, "Not text, so shown as base64."),
    field.isCut && p({ class: "muted" }, `Only the first ${count(field.text.length)} characters are shown.`),
  ];
}
