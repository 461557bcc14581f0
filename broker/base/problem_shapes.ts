/** Problems and losses as they pass between nodes. */
import { type Loss, LOSS_KINDS, type LossBatch, type Problem } from "./problem.ts";
import * as is from "./shape.ts";

const figures = {
  id: is.string,
  events: is.natural,
  records: is.nullable(is.number),
  partitions: is.array(is.integer),
  lastMs: is.number,
};
const subject = { nodeId: is.optional(is.integer), topic: is.optional(is.string), summary: is.string };

export const problemShape: is.Shape<Problem> = is.object({
  ...subject,
  // A node of a newer release may tell of a kind that this one does not know, which must still be shown.
  kind: is.string as is.Shape<Problem["kind"]>,
  severity: is.oneOf("critical", "warning"),
  effect: is.string,
  nextStep: is.string,
  loss: is.optional(is.object(figures)),
});

export const lossShape: is.Shape<Loss> = is.object({ ...subject, ...figures, kind: is.oneOf(...LOSS_KINDS) });
export const lossBatchShape: is.Shape<LossBatch> = is.object({ id: is.string, losses: is.array(lossShape) });
