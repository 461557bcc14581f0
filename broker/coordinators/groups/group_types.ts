/** The types of group. To add one, give it a folder with a `Group`, a `GroupManager` and its records, and a line here. */
import type { RecordOf } from "../runtime/layouts.ts";
import { ClassicGroupManager } from "./classic/manager.ts";
import { CLASSIC_LAYOUTS } from "./classic/records.ts";
import { ConsumerGroupManager } from "./consumer/manager.ts";
import { CONSUMER_LAYOUTS } from "./consumer/records.ts";
import { ShareGroupManager } from "./share/manager.ts";
import { SHARE_LAYOUTS } from "./share/records.ts";

/** By `Group.type`. No two layouts may have the same name or key type. */
export const GROUP_TYPES = {
  classic: { Manager: ClassicGroupManager, layouts: CLASSIC_LAYOUTS },
  consumer: { Manager: ConsumerGroupManager, layouts: CONSUMER_LAYOUTS },
  share: { Manager: ShareGroupManager, layouts: SHARE_LAYOUTS },
};

export type GroupType = keyof typeof GROUP_TYPES;
export type GroupManagers = { readonly [Type in GroupType]: InstanceType<typeof GROUP_TYPES[Type]["Manager"]> };
export type MembershipRecord = RecordOf<typeof GROUP_TYPES[GroupType]["layouts"]>;

/** The type of group that each kind of record belongs to. */
export const TYPE_OF_RECORD = Object.fromEntries(
  Object.entries(GROUP_TYPES).flatMap(([type, { layouts }]) => Object.keys(layouts).map((kind) => [kind, type])),
) as Readonly<Record<MembershipRecord["kind"], GroupType>>;
