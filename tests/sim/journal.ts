import { BLOCK_BYTES } from "../../host/mod.ts";
import { roundAt } from "../../storage/journal/round.ts";
import { textOf } from "../support/records.ts";

/** The rounds that a start would replay from a directory's journal, in order. */
export function roundsToReplay(drive, directory) {
  if (!drive.find(`${directory}/journal`)) return [];
  const head = drive.read(`${directory}/journal-head`);
  const { first } = JSON.parse(textOf(head.subarray(8, 8 + new DataView(head.buffer).getUint32(4))));
  if (!first) return [];
  const ring = drive.read(`${directory}/journal`);
  return Array.from({ length: Math.floor(ring.length / BLOCK_BYTES) }, (_, i) => i * BLOCK_BYTES)
    .map((position) => roundAt(ring.subarray(position), position, first.runId))
    .filter((round) => round?.sequence >= first.sequence)
    .sort((a, b) => a.sequence - b.sequence);
}
