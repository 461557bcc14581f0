import { StartupError } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { committedPositions, EARLIEST, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import { byName, nameOf, type Position, type TopicPartition } from "../../protocol/client/partitions.ts";
import type { Plan } from "./plan.ts";

/** Where to begin in each of the partitions. */
export async function startsOf(client: Client, plan: Plan, partitions: readonly TopicPartition[]): Promise<Position[]> {
  const { group, time, offset, isolation } = plan;
  const at = (time: number) => positionsAt(client, partitions, time, isolation);
  if (offset === undefined) {
    const committed = byName(group ? await committedPositions(client, group.id) : []);
    return (await at(time)).map((start) => committed.get(nameOf(start)) ?? start);
  }
  const [firsts, ends] = await Promise.all([at(EARLIEST), at(LATEST)]);
  if (ends.every((end) => end.offset < offset)) {
    const last = ends.reduce((last, end) => end.offset > last.offset ? end : last);
    throw new StartupError(`--offset: Cannot start at ${offset}: ${nameOf(last)} ends at ${last.offset}; give no more`);
  }
  return ends.map((end, at) => ({
    ...end,
    offset: offset < 0 ? Math.max(firsts[at].offset, end.offset + offset) : Math.min(offset, end.offset),
  }));
}

/** Where each ends now. A group that has read into an open transaction is at its end, and must not be set back. */
export async function endsOf(client: Client, { isolation }: Plan, starts: readonly Position[]): Promise<Position[]> {
  const ends = await positionsAt(client, starts, LATEST, isolation);
  if (starts.every(({ offset }, at) => offset <= ends[at].offset)) return ends;
  const highs = await positionsAt(client, starts, LATEST);
  return starts.map((start, at) =>
    start.offset > ends[at].offset && start.offset <= highs[at].offset ? start : ends[at]
  );
}
