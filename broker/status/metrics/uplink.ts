import type { StatusContext } from "../context.ts";
import { senderOf } from "../../metadata/uplink_scope.ts";
import { uplinkStatus } from "../../uplink/status.ts";
import type { Exposition } from "./exposition.ts";
import { unlessSlow } from "../vitals.ts";

/** Only on the node that forwards, so that a sum over the site counts them once. */
export async function exposeUplink(out: Exposition, context: StatusContext): Promise<void> {
  if (senderOf(context.metadata.image)?.id !== context.nodeId) return;
  const status = await unlessSlow(context.host.clock, uplinkStatus(context));
  if (!status) return;
  const seconds = (ms: number | null | undefined) => typeof ms === "number" ? ms / 1000 : undefined;
  out.gauge("rivulet_uplink_up", "Whether every topic can be forwarded.", status.state === "forwarding");
  out.gauge(
    "rivulet_uplink_backlog_records",
    "Offsets that wait to be forwarded.",
    status.isBacklogKnown ? status.backlog : undefined,
  );
  out.gauge(
    "rivulet_uplink_oldest_record_age_seconds",
    "By the timestamp of the oldest that waits.",
    seconds(status.isBacklogKnown ? status.oldestAgeMs ?? 0 : undefined),
  );
  out.gauge(
    "rivulet_uplink_last_success_timestamp_seconds",
    "When records were last forwarded.",
    seconds(status.lastSuccessMs),
  );
  out.gauge(
    "rivulet_uplink_last_error_timestamp_seconds",
    "When forwarding last failed.",
    seconds(status.lastError?.atMs),
  );
  out.counter("rivulet_uplink_forwarded_records_total", "Records that the site has forwarded.", status.forwarded);
  out.counter("rivulet_uplink_dead_letters_total", "Records that the remote will never take.", status.deadLetters);
  out.counter(
    "rivulet_uplink_skipped_records_total",
    "Offsets that were removed before they were forwarded.",
    status.skipped,
  );
}
