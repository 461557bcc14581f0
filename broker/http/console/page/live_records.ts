import { useEffect, useState } from "preact/hooks";
import type { ApiError } from "./api.ts";
import {
  MAX_NEWEST_PARTITIONS,
  offlineRemark,
  readNewest,
  readPage,
  type ShownRecord,
  withArrivals,
} from "./record_reads.ts";
import { recordList } from "./record_list.ts";
import { button, type Child, div, p } from "./tags.ts";
import { rest, whileMounted } from "./use_poll.ts";
import { badge, blank, failure, loading } from "./widgets.ts";

const WAIT_MS = 10_000;
const PAUSE_MS = 500;
const RETRY_MS = 3000;
const MAX_READ_RECORDS = 500;
/** A read stops short of 1 MiB, and so may have left records behind if it has more than half of that. */
const MAX_READ_LENGTH = 512 * 1024;

const PARTIAL = `Earlier records are from ${MAX_NEWEST_PARTITIONS} partitions only; new ones are from all.`;
const SKIPPING = "Too much is arriving to show it all, so some records may be left out.";

interface Props {
  readonly topic: string;
  readonly partition?: number;
}

interface Tail {
  readonly records?: readonly ShownRecord[];
  readonly remark?: string;
  readonly isFollowing?: boolean;
  readonly error?: ApiError;
}

/** The newest records, as they arrive. Looking at one pauses the tail, so that it stays in place. */
export function LiveRecords({ topic, partition }: Props): Child {
  const [isLive, setLive] = useState(true);
  const [{ records, remark, isFollowing, error }, setTail] = useState<Tail>({});

  useEffect(() =>
    whileMounted(async (signal) => {
      while (isLive && !signal.aborted) {
        try {
          for await (const tail of follow({ topic, partition }, signal)) if (!signal.aborted) setTail(tail);
        } catch (error) {
          if (!signal.aborted) setTail(({ records }) => ({ records, error: error as ApiError }));
          await rest(RETRY_MS);
        }
      }
    }), [isLive]);

  if (!records) return error ? failure(error) : loading();
  const state = !isLive ? badge("quiet", "Paused") : isFollowing ? badge("good", "Live") : badge("warning", "Waiting");
  const footnote = error && isLive ? `${error.message}.` : remark;
  return [
    div({ class: "tail" }, state, button({ onClick: () => setLive(!isLive) }, isLive ? "Pause" : "Resume")),
    footnote && p({ class: "muted" }, footnote),
    records.length > 0
      ? recordList(topic, records, () => setLive(false))
      : blank("No records yet", "They appear here as they arrive."),
  ];
}

/** Long polls rather than server-sent events, so that the page sets the pace, and can jump ahead when it is behind. */
async function* follow({ topic, partition }: Props, signal: AbortSignal): AsyncGenerator<Tail> {
  const readFromEnd = () => readPage(topic, { partition, from: "latest" }, signal);
  // The end is found first, so that no record falls between the two reads. An offline partition holds that up, though.
  const end = readFromEnd();
  await Promise.race([end, rest(RETRY_MS)]);
  const { isPartial, records: earlier } = await readNewest(topic, partition, signal);
  let records = earlier;
  yield { records };

  let wasBehind = false;
  for (let page = await end;;) {
    records = withArrivals(records, page.records);
    const isBehind = page.records.length === MAX_READ_RECORDS || page.length > MAX_READ_LENGTH;
    const remark = offlineRemark(page) ?? (isBehind || wasBehind ? SKIPPING : isPartial ? PARTIAL : undefined);
    yield { records, remark, isFollowing: true };

    await rest(PAUSE_MS);
    wasBehind = isBehind;
    if (isBehind) {
      page = await readFromEnd();
      const newest = await readNewest(topic, partition, signal);
      if (!newest.isPartial) records = newest.records;
    } else {
      page = await readPage(topic, { cursor: page.cursor, limit: MAX_READ_RECORDS, timeout: WAIT_MS }, signal);
    }
  }
}
