/** What every setting declares, and the amounts and types that several subjects share. */
import { int, type ValueType } from "../value_types.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../limits.ts";

export interface Definition {
  readonly type: ValueType;
  /** Null where the description says what happens instead. */
  readonly default: unknown;
  readonly description: string;
  /** Its name on a topic. A setting that has one can be altered while the broker runs. */
  readonly topic?: string;
  /** So can this one, although it is no topic's. */
  readonly isDynamic?: boolean;
  /** It has no form on the broker. */
  readonly isTopicOnly?: boolean;
  /** It is only kept and described, and the description says why. */
  readonly hasNoEffect?: boolean;
  /** The cluster version before which nodes act as if it had its default. */
  readonly enforcedSince?: number;
  /** Its value is never shown. */
  readonly isSecret?: boolean;
  /** One listener can have its own, as `listener.name.NAME.` and this name. */
  readonly isPerListener?: boolean;
  /** Other names, strongest first, each with the factor that turns its unit into this setting's. */
  readonly aliases?: Readonly<Record<string, number>>;
}

export type Definitions = Record<string, Definition>;

export const MIB = 2 ** 20;
export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;
export const partitionCount = int(1, MAX_PARTITIONS_IN_CLUSTER);
export const segmentBytes = int(1024);
