/** Records from a place onwards, a page at a time. The address names the page by a cursor, as `next` or `previous`. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { ApiError, Query } from "./api.ts";
import { count, plural } from "./format.ts";
import { type Changes, setParameters, useParameters } from "./navigation.ts";
import { RecordList } from "./record_list.ts";
import { fill, isFull, mayPass, type Page, remarksOn, RETRY_MS } from "./record_reads.ts";
import { pagerButton } from "./table.ts";
import { button, type Child, div, progress, span, view } from "./tags.ts";
import { rest, whileMounted } from "./use_poll.ts";
import { blank, failure, loading, note } from "./widgets.ts";

const EXACT_LETTERS = "Only A to Z match in either case. Other letters are found just as you typed them, " +
  "and not where JSON has an escape such as \\u00fc.";

interface Props {
  readonly topic: string;
  /** Of the first page. */
  readonly query: Query;
}

export function PagedRecords({ topic, query }: Props): Child {
  const { next, previous } = useParameters();
  const cursor = next ?? previous;
  const isReversed = next === undefined && previous !== undefined;
  const isNewestFirst = query.order === "newest";
  const order = isNewestFirst === isReversed ? "oldest" : "newest";
  const { page, error, isReading, stop } = usePage(topic, { ...query, order, cursor });
  /** By `next`: the page that led there. Reading backwards would give the same one only if all dates are in order. */
  const cameFrom = useRef(new Map<string, Changes>()).current;

  const turnTo = (place: Changes) =>
    setParameters({ next: undefined, previous: undefined, open: undefined, ...place }, { isStep: true });
  const goOn = () => {
    if (!isReversed) cameFrom.set(page!.cursor, { next });
    turnTo({ next: isReversed ? page!.start : page!.cursor });
  };
  const goBack = () => turnTo(cameFrom.get(next ?? "") ?? { previous: isReversed ? page!.cursor : page!.start });
  const isSettled = page !== undefined && !isReading;
  const isSearch = query.key !== undefined || query.text !== undefined;
  const isAtEdge = cursor === undefined && query.from === undefined && query.offset === undefined;
  const hasPrevious = isSettled &&
    (isReversed ? !page.done : !isAtEdge && (isNewestFirst ? page.newer : page.older) > page.records.length);

  return [
    div(
      { class: "tail" },
      span({ class: "muted" }, isNewestFirst ? "Newest first" : "Oldest first"),
      pagerButton("Previous", hasPrevious, goBack),
      pagerButton("Next", isSettled && (isReversed || !page.done), goOn),
    ),
    page && isSearch && searchProgress(page, order, isReading && stop),
    page?.done && /[^ -~]/.test(`${query.text ?? ""}`) && note(EXACT_LETTERS),
    error && isReading && note(`${error.message}. Trying again…`),
    page &&
    [...absences(page, cursor === undefined && !isSearch ? query.offset : undefined), ...remarksOn(page)].map(note),
    error && !isReading ? refusal(error) : !page ? !error && loading() : view(RecordList, {
      topic,
      records: isReversed ? page.records.toReversed() : page.records,
      isGrowing: isReading,
      otherwise: isReading ? !isSearch && loading() : page.done && blank(emptinessOf(isSearch, isAtEdge, isReversed)),
    }),
  ];
}

/** Takes one step after another until the page is full, and waits out a node that is away. */
function usePage(topic: string, query: Query) {
  const id = JSON.stringify(query);
  const [state, setState] = useState<{ id?: string; page?: Page; error?: ApiError; isOver?: boolean }>({});
  const abort = useRef(() => {});
  useEffect(() =>
    abort.current = whileMounted(async (signal) => {
      let page: Page | undefined;
      for (let isOver = false; !isOver;) {
        const error: ApiError | undefined = await fill(topic, query, page, signal).then(
          (it) => void (page = it),
          (it) => it,
        );
        if (signal.aborted) return;
        isOver = error ? !mayPass(error) : isFull(page);
        setState({ id, page, error, isOver });
        if (error && !isOver) await rest(RETRY_MS);
      }
    }), [id]);
  const { page, error, isOver } = state.id === id ? state : {} as typeof state;
  const stop = () => {
    abort.current();
    setState({ id, page, isOver: true });
  };
  return { page, error, isReading: !isOver, stop };
}

function refusal(error: ApiError): Child {
  if (error.status === 409) return blank("This page is gone", "It was of an earlier topic of this name. Press Show.");
  return error.status === 416 ? blank("No such offset yet", `${error.message}.`) : failure(error);
}

function searchProgress({ records, done, older, newer }: Page, order: string, stop: false | (() => void)): Child {
  const left = order === "newest" ? older : newer;
  const state = done ? "The search has reached the end." : `${plural(left, "offset")} left to search.`;
  return div(
    { class: "note searching" },
    span({ role: "status" }, `${count(records.length)} found${stop ? " so far" : " on this page"}. ${state}`),
    stop && [
      progress({ max: older + newer, value: older + newer - left, "aria-label": "Searched" }),
      button({ onClick: stop }, "Stop"),
    ],
  );
}

/** Why the page does not begin where it was asked to. */
function absences({ records: [first], skipped = {}, start, cursor }: Page, offset: Query[string]): string[] {
  const removed = Object.values(skipped).reduce((sum, offsets) => sum + offsets, 0);
  if (offset === undefined) {
    return removed > 0
      ? [`Retention or a deletion has removed ${plural(removed, "offset")} from the start of this page.`]
      : [];
  }
  if (first?.offset === Number(offset) || (start === cursor && removed === 0)) return [];
  const cause = removed > 0
    ? "has been removed, by retention or a deletion"
    : "holds no record: it was compacted, aborted or lost, or is the mark of a transaction";
  return [`Offset ${offset} ${cause}.${first ? ` The next record is at offset ${first.offset}.` : ""}`];
}

function emptinessOf(isSearch: boolean, isAtEdge: boolean, isReversed: boolean): string {
  if (isAtEdge) return isSearch ? "No record matches" : "No records to show";
  return `No ${isSearch ? "matches" : "records"} ${isReversed ? "before this" : "from here on"}`;
}
