/**
 * Each named site writes a heartbeat to one compacted topic at the centre, and anybody who reads that topic can tell how
 * the fleet is doing. This file is the record's format. At a site, `sender.ts` writes what `describe_site.ts` finds. At the
 * centre, `topic.ts` reads the records into a `HeartbeatBoard`, and `judge.ts` turns that into a status, free of I/O.
 *
 * A heartbeat holds no time of day. The centre stamps it on arrival, so that no site's clock matters.
 */
import * as is from "../base/shape.ts";
import { MAX_HEARTBEAT_INTERVAL_MS, MAX_NODES } from "../config/limits.ts";

/** A site sends its worst few problems, in few words, since it may pay for every byte. */
export const MAX_PROBLEMS = 5;
export const MAX_TEXT_LENGTH = 240;
/** Ours are far smaller. This leaves room for what a later release adds. */
export const MAX_HEARTBEAT_BYTES = 16 * 1024;

const text = is.where(is.string, ({ length }) => length <= MAX_TEXT_LENGTH);
const upTo = <Item>(count: number, item: is.Shape<Item>) => is.where(is.array(item), ({ length }) => length <= count);
/** Absent where the site has no such link, and null where the figure is not known. */
const backlog = is.optional(is.nullable(is.natural));

const heartbeatShape = is.object({
  /** Of the node that wrote it. Nodes that differ are among the problems. */
  version: text,
  intervalMs: is.where(is.natural, (ms) => ms <= MAX_HEARTBEAT_INTERVAL_MS),
  /** Since this process first delivered a heartbeat. It tells a box that replaced another from one that runs beside it. */
  reportingMs: is.natural,
  /** A node that is being replaced is listed beside its successor. Each has only its fullest disk, if it has answered. */
  nodes: upTo(
    2 * MAX_NODES,
    is.object({
      id: is.integer,
      state: text,
      disk: is.optional(is.object({ usedBytes: is.natural, totalBytes: is.natural })),
    }),
  ),
  uplinkBacklog: backlog,
  downlinkBacklog: backlog,
  problemCount: is.natural,
  problems: upTo(MAX_PROBLEMS, is.object({ kind: text, severity: text, summary: text, nextStep: text })),
});
export type Heartbeat = is.Infer<typeof heartbeatShape>;

/** The key has the id too, so that compaction keeps two sites of one name apart. */
export interface SiteKey {
  readonly name: string;
  /** Null from a node that cannot know it yet, since it waits for its disk or has never had a cluster. */
  readonly id: string | null;
}

export function formatKey({ name, id }: SiteKey): string {
  return `${name}@${id ?? ""}`;
}

/** Undefined for a key that no site would write. */
export function parseKey(key: string): SiteKey | undefined {
  const [, name, id] = /^([\w.-]{1,63})@([\w-]{0,64})$/.exec(key) ?? [];
  return name === undefined ? undefined : { name, id: id || null };
}

/** Undefined for anything else. */
export function parseHeartbeat(value: Uint8Array): Heartbeat | undefined {
  try {
    const parsed: unknown = JSON.parse(new TextDecoder().decode(value));
    return heartbeatShape(parsed) ? parsed : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
