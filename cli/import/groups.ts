/** Copies group offsets. They only ever move forward, and never past the records that are here. */
import type { Client } from "../../protocol/client/client.ts";
import { commitsOf } from "../../protocol/client/offsets.ts";
import { byName, nameOf, type Position } from "../../protocol/client/partitions.ts";
import { DiagnosedError } from "../../protocol/client/refusals.ts";
import { ErrorCode, quote } from "../../protocol/errors.ts";
import { allGroupIds, findGroup } from "../groups/lookup.ts";
import { offsetsOf } from "../groups/offsets.ts";
import { count } from "../wording.ts";
import { RECEIPT_GROUP } from "./receipts.ts";
import type { Run } from "./run.ts";
import { atSource } from "./source.ts";

export interface CopiedGroup {
  readonly group: string;
  /** How many were moved. */
  readonly offsets: number;
}

export async function chooseGroups(source: Client, named?: readonly string[]): Promise<string[]> {
  const ids = (await atSource(allGroupIds(source))).filter((id) => id !== RECEIPT_GROUP);
  const missing = named?.find((id) => !ids.includes(id));
  if (missing === undefined) return named ? [...new Set(named)] : ids;
  throw new DiagnosedError(ErrorCode.GroupIdNotFound, {
    problem: `The source lists no group ${quote(missing)}`,
    remedy: "check its name, and that the user may describe it",
  });
}

/** `ends` has the copied partitions, by name. Undefined if the group reads none of them. */
export async function copyGroup(
  run: Run,
  group: string,
  ends: ReadonlyMap<string, Position>,
): Promise<CopiedGroup | undefined> {
  const { source, site } = run;
  const isShare = (await atSource(findGroup(source, group)))?.protocol === "share";
  const { read, move } = isShare ? offsetsOf("share") : { ...offsetsOf("classic"), read: commitsOf };
  const theirs = (await atSource<Position[]>(read(source, group))).filter((position) => ends.has(nameOf(position)));
  if (theirs.length === 0) return undefined;

  const local = await findGroup(site, group);
  if (local && (local.protocol === "share") !== isShare) {
    throw new DiagnosedError(ErrorCode.InconsistentGroupProtocol, {
      problem: "Only one of it and the group of that name here is a share group",
      remedy: "delete the one here with rivulet groups delete",
    });
  }
  const ours = byName<Position>(local ? await read(site, group) : []);
  const ourOffset = (position: Position) => ours.get(nameOf(position))?.offset ?? -1;
  const endOf = (position: Position) => ends.get(nameOf(position))!.offset;
  const moves = theirs.map((position) => ({ ...position, offset: Math.min(position.offset, endOf(position)) }))
    .filter((position) => position.offset > ourOffset(position));
  if (moves.length > 0 && local?.members.length) {
    throw new DiagnosedError(ErrorCode.NonEmptyGroup, {
      problem: `It has ${count(local.members.length, "member")} here`,
    });
  }
  if (moves.length > 0) await move(site, group, moves);

  const remark = (positions: Position[], text: string) =>
    positions.length > 0 && run.addRemark(`Group ${quote(group)}, in ${count(positions.length, "partition")}, ${text}`);
  remark(theirs.filter((at) => at.offset < ourOffset(at)), "is further on here than at the source, and stays there");
  remark(theirs.filter((at) => at.offset > endOf(at)), "has read more than was copied, and is at the copy's end");
  return { group, offsets: moves.length };
}
