/**
 * A topic takes writes until its deletion reaches its leaders, which is after the sender has confirmed that the remote has
 * all of it. So the deletion says how far that confirmation went, and each replica compares its log before it deletes it.
 */
import type { StoredLog } from "../../storage/log_store.ts";
import type { UplinkContext } from "./context.ts";

/** For a log that takes no more writes. Resolves once the loss, if there is one, is durable. */
export async function reportLateRecords(
  { metadata, problems }: Pick<UplinkContext, "metadata" | "problems">,
  { topicId = "", topicName: topic, index, log }: StoredLog,
): Promise<void> {
  const forwardedOffsets = metadata.image.forwardedAtDeletion.get(topicId);
  // A partition may have been added since the confirmation.
  if (!forwardedOffsets || log.endOffset <= (forwardedOffsets[index] ?? 0)) return;
  const summary = `${topic} was deleted while it was being written to, and its last records were not forwarded`;
  await problems.reportLoss({ kind: "unforwarded-records", topic, partition: index, records: null, summary });
}
