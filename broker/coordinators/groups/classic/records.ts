/** The one record of a classic group, in Kafka's layout: its last completed generation. */
import { array, bytes, type Infer, int32, int64, nullable, string, struct } from "../../../../protocol/schema.ts";
import type { RecordOf } from "../../runtime/layouts.ts";

const groupKey = struct({ group: string });

const groupValue = struct({
  protocolType: string,
  generation: int32,
  protocol: nullable(string),
  leader: nullable(string),
  currentStateTimestamp: int64,
  members: array(struct({
    memberId: string,
    groupInstanceId: nullable(string),
    clientId: string,
    clientHost: string,
    rebalanceTimeout: int32,
    sessionTimeout: int32,
    subscription: bytes,
    assignment: bytes,
  })),
});

export const CLASSIC_LAYOUTS = {
  group: { keyType: 2, key: groupKey, version: 3, isFlexible: false, value: groupValue },
};

export type ClassicRecord = RecordOf<typeof CLASSIC_LAYOUTS>;
export type StoredGroup = Omit<Infer<typeof groupValue>, "currentStateTimestamp">;
export type StoredMember = StoredGroup["members"][number];
