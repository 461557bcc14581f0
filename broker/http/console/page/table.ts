import { count } from "./format.ts";
import { setParameters, useParameters } from "./navigation.ts";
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

/** Shows one page, however many rows there are. The filter and the page are kept in the address. */
function Table<Row>({ noun, rows, columns, textOf }: Props<Row>): Child {
  const [filterName, pageName] = [`${noun}.filter`, `${noun}.page`];
  const { [filterName]: filter = "", [pageName]: pageNumber } = useParameters();
  const wantedPage = Math.max(0, (parseInt(pageNumber ?? "") || 1) - 1);
  const matches = rows.filter((row) => textOf(row).toLowerCase().includes(filter.toLowerCase()));
  const lastPage = Math.max(0, Math.ceil(matches.length / PAGE_ROWS) - 1);
  const page = Math.min(wantedPage, lastPage);
  const first = page * PAGE_ROWS;
  const shown = matches.slice(first, first + PAGE_ROWS);
  const turnTo = (text: string, target: number) =>
    pagerButton(text, target >= 0 && target <= lastPage, () => setParameters({ [pageName]: target + 1 }));

  return div(
    { class: "card" },
    (rows.length > ROWS_WORTH_A_FILTER || filter !== "") && div(
      { class: "bar" },
      input({
        type: "search",
        placeholder: `Filter ${noun}`,
        "aria-label": `Filter ${noun}`,
        value: filter,
        onInput: ({ currentTarget }) => setParameters({ [filterName]: currentTarget.value, [pageName]: undefined }),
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
      turnTo("Previous", page - 1),
      turnTo("Next", page + 1),
    ),
  );
}

/** Never `disabled`, which would drop the keyboard's focus on the last page. */
export function pagerButton(text: string, isEnabled: boolean, turn: () => void): Child {
  return button({ "aria-disabled": !isEnabled, onClick: () => isEnabled && turn() }, text);
}
