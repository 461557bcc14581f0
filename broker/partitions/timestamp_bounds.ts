import { LONG_MAX } from "../../protocol/schema.ts";
import type { TimestampBounds } from "../../protocol/validate_batch.ts";
import type { Clock } from "../../host/mod.ts";
import type { TopicConfig } from "../config/mod.ts";

/** The timestamps that a topic takes at this moment, or undefined if it takes any. */
export function timestampBoundsOf(config: TopicConfig, clock: Clock): TimestampBounds | undefined {
  const beforeMs = config["message.timestamp.before.max.ms"];
  const afterMs = config["message.timestamp.after.max.ms"];
  if (Math.min(beforeMs, afterMs) === LONG_MAX || config["message.timestamp.type"] !== "CreateTime") return undefined;
  const nowMs = clock.wallMs();
  return { minMs: nowMs - beforeMs, maxMs: nowMs + afterMs };
}
