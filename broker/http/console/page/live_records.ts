import { useEffect, useRef, useState } from "preact/hooks";
import type { ApiError } from "./api.ts";
import { count } from "./format.ts";
import { linkTo, setParameters, useParameters, withParameters } from "./navigation.ts";
import { RecordList } from "./record_list.ts";
import { fill, isFull, mayPass, type Page, readStep, remarksOn, RETRY_MS, type ShownRecord } from "./record_reads.ts";
import { a, button, type Child, div, p, view } from "./tags.ts";
import { rest, whileMounted } from "./use_poll.ts";
import { badge, blank, failure, loading, note } from "./widgets.ts";

/** Short, since a wait does not notice that the topic has a new partition, or has been made again. */
const WAIT_MS = 3000;
const PAUSE_MS = 500;
/** The tail keeps about so many, and jumps ahead if it is further behind than that. */
const MAX_RECORDS = 500;

interface Props {
  readonly topic: string;
  readonly partition?: string;
}

/** Records that were read together, newest first, and the cursor that divides them from older ones. */
interface Arrival {
  readonly records: readonly ShownRecord[];
  readonly floor: string;
}

interface Tail {
  /** Newest first, with no record missing between them. */
  readonly arrivals: readonly Arrival[];
  readonly hasOlder: boolean;
  /** Where to read on, and how many offsets lie before that. */
  readonly cursor: string;
  readonly older: number;
  readonly lastRead: Page;
  /** The partitions that were offline when the tail began. */
  readonly unplaced?: readonly number[];
  /** What the jumps have left out, from the first of them on. */
  readonly passed?: { readonly count: number; readonly cursor: string };
}

/** The newest records, as they arrive. Looking at one pauses the tail, so that it stays in place. */
export function LiveRecords({ topic, partition }: Props): Child {
  const { open } = useParameters();
  const [isLive, setLive] = useState(open === undefined);
  const [{ tail, error }, setState] = useState<{ tail?: Tail; error?: ApiError }>({});
  const latest = useRef(tail);

  useEffect(() =>
    whileMounted(async (signal) => {
      // Long polls rather than server-sent events, so that the page sets the pace, and can jump ahead.
      for (let waitMs = 0; (isLive || !latest.current) && !signal.aborted;) {
        try {
          const tail = await (latest.current
            ? readOn(topic, partition, latest.current, waitMs, signal)
            : begin(topic, partition, signal));
          if (signal.aborted) return;
          setState({ tail: latest.current = tail });
          waitMs = WAIT_MS;
          await rest(PAUSE_MS);
        } catch (error) {
          if (signal.aborted) {
            return;
          }
          // The topic may be another of the same name by now.
          if (!mayPass(error as ApiError)) {
            latest.current = undefined;
          }
          setState({ tail: latest.current, error: error as ApiError });
          waitMs = 0;
          await rest(RETRY_MS);
        }
      }
    }), [isLive]);

  if (!tail) return error ? failure(error) : loading();
  const { arrivals, passed } = tail;
  const linkWith = (changes: Record<string, string>) =>
    withParameters(linkTo("topics", topic), { partition, ...changes });
  const toggle = () => {
    setLive(!isLive);
    if (!isLive) setParameters({ open: undefined });
  };
  return [
    div(
      { class: "tail" },
      !isLive ? badge("quiet", "Paused") : error ? badge("warning", "Waiting") : badge("good", "Live"),
      button({ onClick: toggle }, isLive ? "Pause" : "Resume"),
    ),
    error && isLive && note(`${error.message}. Trying again…`),
    remarksOn(tail.lastRead).map(note),
    passed && note([
      `Too much arrived to show it all, so about ${count(passed.count)} records were passed over. `,
      a({ href: linkWith({ start: "oldest", next: passed.cursor }) }, "Go back to them"),
    ]),
    view(RecordList, {
      topic,
      records: arrivals.flatMap(({ records }) => records),
      otherwise: blank("No records to show", "New ones appear here as they arrive."),
      onInspect: () => setLive(false),
    }),
    tail.hasOlder && p({ class: "more" }, a({ href: linkWith({ next: arrivals.at(-1)!.floor }) }, "Older records")),
  ];
}

async function begin(topic: string, partition: string | undefined, signal: AbortSignal): Promise<Tail> {
  const query = { order: "newest", partition };
  let page = await fill(topic, query, undefined, signal);
  const older = page.older + page.newer;
  while (!isFull(page)) page = await fill(topic, query, page, signal);
  const arrivals = [{ records: page.records, floor: page.cursor }];
  return { arrivals, hasOlder: !page.done, cursor: page.start, older, lastRead: page, unplaced: page.offline };
}

async function readOn(
  topic: string,
  partition: string | undefined,
  tail: Tail,
  timeout: number,
  signal: AbortSignal,
): Promise<Tail> {
  const page = await readStep(topic, { cursor: tail.cursor, limit: MAX_RECORDS, timeout }, signal);
  // The cursor has no place in a partition that is back, and would read all of it as new.
  if (tail.unplaced?.some((index) => !page.offline?.includes(index))) return await begin(topic, partition, signal);
  if (page.newer > MAX_RECORDS) {
    const ahead = await begin(topic, partition, signal);
    const count = (tail.passed?.count ?? 0) + Math.max(0, ahead.lastRead.older - tail.older);
    return { ...ahead, passed: { count, cursor: tail.passed?.cursor ?? tail.cursor } };
  }
  const all = page.records.length > 0
    ? [{ records: page.records.toReversed(), floor: page.start }, ...tail.arrivals]
    : tail.arrivals;
  let newerCount = 0;
  const arrivals = all.filter(({ records }) => (newerCount += records.length) - records.length < MAX_RECORDS);
  const hasOlder = tail.hasOlder || arrivals.length < all.length;
  return { ...tail, arrivals, hasOlder, cursor: page.cursor, older: page.older, lastRead: page };
}
