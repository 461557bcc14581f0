/** A place in every partition at once: its start, its end, or a time. */
import * as z from "zod";
import type { Position } from "../coordinators/groups/readers.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError } from "./errors.ts";

export type Moment = "earliest" | "latest" | number;

/** Milliseconds before this are in January 1970, and so more likely seconds. */
const FIRST_PLAUSIBLE_MS = 10_000_000_000;

export function moment(): z.ZodType<Moment, string> {
  const date = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);
  return z.string().transform((text, context) => {
    if (text === "earliest" || text === "latest") return text;
    if (/^\d{1,16}$/.test(text) && (text === "0" || Number(text) >= FIRST_PLAUSIBLE_MS)) return Number(text);
    // A plus that was not escaped arrives as a space.
    const iso = text.replace(/ (?=\d\d:\d\d$)/, "+");
    if (date.safeParse(iso).success) return Math.max(0, Date.parse(iso));
    context.addIssue(
      "expected earliest, latest, milliseconds since 1970, or a time with its zone such as 2030-01-31T08:00:00Z",
    );
    return z.NEVER;
  });
}

export async function positionsAt(
  { router }: Services,
  partitions: readonly TopicIdPartition[],
  moment: Moment,
): Promise<Position[]> {
  const extents = await router.surveyAll({ partitions, timestamp: typeof moment === "number" ? moment : undefined });
  return partitions.map(({ topicId, index }, at) => (
    { topicId, index, offset: moment === "earliest" ? extents[at].startOffset : extents[at].offsetAtTime }
  ));
}

/** A group that stood there could read nothing until it was reset. */
export async function checkNotBeyondEnd(services: Services, positions: readonly Position[]): Promise<void> {
  // A partition without a leader is not checked, since a commit needs only the coordinator.
  const extents = await services.router.survey({ partitions: positions });
  for (const [at, { topicId, index, offset }] of positions.entries()) {
    const end = extents[at]?.highWatermark ?? Infinity;
    if (offset <= end) continue;
    const topic = services.metadata.image.topicsById.get(topicId)?.name;
    throw new HttpError(
      HttpCode.OffsetOutOfRange,
      `Offset ${offset} is out of range: ${topic}-${index} ends at ${end}`,
    );
  }
}
