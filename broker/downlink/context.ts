import type { Sender } from "../metadata/commands.ts";
import type { UplinkContext } from "../uplink/context.ts";

/** What the downlink uses of the broker that it runs in. */
export type DownlinkContext = Omit<UplinkContext, "batcher">;

/** The controller takes the downlink's commands only from the process that copies. */
export function signatureOf({ nodeId, peers: { incarnation } }: DownlinkContext): Sender {
  return { nodeId, incarnation };
}
