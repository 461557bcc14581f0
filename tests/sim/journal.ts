import { BLOCK_BYTES } from "../../host/mod.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { roundAt } from "../../storage/journal/round.ts";
import { textOf } from "../support/records.ts";

/** The rounds that a start would replay from a directory's journal, in order. */
export function roundsToReplay(drive, directory) {
  if (!drive.find(`${directory}/journal`)) return [];
  const { first } = headIn(drive.read(`${directory}/journal-head`));
  if (!first) return [];
  const ring = drive.read(`${directory}/journal`);
  return Array.from({ length: Math.floor(ring.length / BLOCK_BYTES) }, (_, i) => i * BLOCK_BYTES)
    .map((position) => roundAt(ring.subarray(position), position, first.runId))
    .filter((round) => round?.sequence >= first.sequence)
    .sort((a, b) => a.sequence - b.sequence);
}

/** A power cut may have torn one of its two copies. */
function headIn(file) {
  const view = new DataView(file.buffer);
  for (const at of [0, BLOCK_BYTES]) {
    const json = file.subarray(at + 8, at + 8 + view.getUint32(at + 4));
    if (json.length > 0 && crc32c(json) === view.getUint32(at)) return JSON.parse(textOf(json));
  }
  return {};
}
