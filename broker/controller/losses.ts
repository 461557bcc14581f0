/** The controller's decisions about losses. */
import { mergeLosses } from "../base/losses.ts";
import type { LossBatch } from "../base/problem.ts";
import type { Draft } from "./draft.ts";
import { unrecordedLosses } from "../metadata/image.ts";
import { lossesRecord } from "../metadata/records.ts";

/** A node sends one batch at a time, so only a late copy of a command can be older than the last. */
const RECEIPTS_PER_NODE = 4;

export function reportLosses(draft: Draft, nodeId: number, batch: LossBatch): void {
  const { image, image: { losses: { open, receipts } } } = draft;
  const added = unrecordedLosses(image, nodeId, batch);
  if (added.length === 0) return;
  const ofMembers = Object.entries(receipts).filter(([id]) => image.nodes.has(Number(id)));
  draft.add(lossesRecord(image, {
    open: mergeLosses([...open, ...added]),
    receipts: {
      ...Object.fromEntries(ofMembers),
      [nodeId]: [...receipts[nodeId] ?? [], batch.id].slice(-RECEIPTS_PER_NODE),
    },
  }));
}

export function acknowledgeLosses(draft: Draft, ids: readonly string[]): void {
  const { losses } = draft.image;
  const ended = losses.open.filter(({ id }) => ids.includes(id));
  if (ended.length === 0) return;
  draft.add(lossesRecord(draft.image, { ...losses, open: losses.open.filter((loss) => !ended.includes(loss)) }));
  draft.notes.push(...ended.map(({ kind, summary }) => `A loss (${kind}) is no longer listed: ${summary}`));
}
