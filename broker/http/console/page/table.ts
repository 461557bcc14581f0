import { useState } from "preact/hooks";
import { count } from "./format.ts";
import { button, type Child, div, input, span, table, tbody, td, th, thead, tr, view } from "./tags.ts";

const PAGE_ROWS = 50;
const ROWS_WORTH_A_FILTER = 10;

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => Child;
  /** `number` aligns right, `name` may break anywhere, and `extra` is left out on a phone. */
  readonly class?: string;
}

interface Props<Row> {
  /** In the plural: what the rows are. */
  readonly noun: string;
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  /** What the filter searches. */
  readonly textOf: (row: Row) => string;
}

export function tableOf<Row>(props: Props<Row>): Child {
  return view(Table<Row>, { ...props, key: props.noun });
}

/** Shows one page, however many rows there are. */
function Table<Row>({ noun, rows, columns, textOf }: Props<Row>): Child {
  const [filter, setFilter] = useState("");
  const [wantedPage, setPage] = useState(0);
  const matches = rows.filter((row) => textOf(row).toLowerCase().includes(filter.toLowerCase()));
  const lastPage = Math.max(0, Math.ceil(matches.length / PAGE_ROWS) - 1);
  const page = Math.min(wantedPage, lastPage);
  const first = page * PAGE_ROWS;
  const shown = matches.slice(first, first + PAGE_ROWS);

  return div(
    { class: "card" },
    (rows.length > ROWS_WORTH_A_FILTER || filter !== "") && div(
      { class: "bar" },
      input({
        type: "search",
        placeholder: `Filter ${noun}`,
        "aria-label": `Filter ${noun}`,
        onInput({ currentTarget }) {
          setFilter(currentTarget.value);
          setPage(0);
        },
      }),
    ),
    div(
      { class: "scrolls" },
      table(
        { "aria-label": noun },
        thead(tr(columns.map((column) => th({ scope: "col", class: column.class }, column.title)))),
        tbody(
          shown.map((row) => tr(columns.map((column) => td({ class: column.class }, column.cell(row))))),
          shown.length === 0 && tr(td({ colSpan: columns.length, class: "muted" }, `No ${noun} match`)),
        ),
      ),
    ),
    lastPage > 0 && div(
      { class: "bar pager" },
      span({ role: "status" }, `${count(first + 1)}–${count(first + shown.length)} of ${count(matches.length)}`),
      button({ disabled: page === 0, onClick: () => setPage(page - 1) }, "Previous"),
      button({ disabled: page === lastPage, onClick: () => setPage(page + 1) }, "Next"),
    ),
  );
}
