import { downlinkStatus } from "../../downlink/status.ts";
import { copierOf } from "../../metadata/copies.ts";
import type { StatusContext } from "../context.ts";
import { unlessSlow } from "../vitals.ts";
import type { Exposition } from "./exposition.ts";

/** Only on the node that copies, so that a sum over the site counts them once. */
export async function exposeDownlink(out: Exposition, context: StatusContext): Promise<void> {
  if (copierOf(context.metadata.image)?.id !== context.nodeId) return;
  const status = await unlessSlow(context.host.clock, downlinkStatus(context));
  if (!status) return;
  const { state, lag, lastSuccessMs, lastError, copied } = status;
  out.gauge("rivulet_downlink_up", "Whether every topic can be copied.", state === "copying");
  out.gauge("rivulet_downlink_lag_records", "Offsets that wait to be copied.", lag ?? undefined);
  out.gauge(
    "rivulet_downlink_last_success_timestamp_seconds",
    "When the source last answered a fetch.",
    lastSuccessMs === null ? undefined : lastSuccessMs / 1000,
  );
  out.gauge(
    "rivulet_downlink_last_error_timestamp_seconds",
    "When copying last failed.",
    lastError ? lastError.atMs / 1000 : undefined,
  );
  out.counter("rivulet_downlink_copied_records_total", "Records that this node has copied.", copied);
}
