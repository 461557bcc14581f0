/**
 * Kafka's replication throttles: a topic lists the replicas, and a broker has the rates. As in Kafka, they exist only as
 * overrides, and so are not in the table of settings.
 */
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { splitList } from "./value_types.ts";

export type Side = "leader" | "follower";

export const replicasConfig = (side: Side): string => `${side}.replication.throttled.replicas`;
export const rateConfig = (side: Side): string => `${side}.replication.throttled.rate`;

const SIDES: readonly Side[] = ["leader", "follower"];
export const THROTTLED_REPLICAS: readonly string[] = SIDES.map(replicasConfig);
/** For moves between a node's own directories. */
export const MOVE_RATE = "replica.alter.log.dirs.io.max.bytes.per.second";
export const THROTTLED_RATES: readonly string[] = [...SIDES.map(rateConfig), MOVE_RATE];

export function isThrottle(name: string): boolean {
  return THROTTLED_REPLICAS.includes(name) || THROTTLED_RATES.includes(name);
}

/** Returns the text to store, as does `checkThrottledRate`. An empty list throttles nothing. */
export function checkThrottledReplicas(name: string, text: string): string {
  const items = [...new Set(splitList(text))];
  if (items.join() === "*") return "*";
  const bad = items.find((item) => !/^\d{1,10}:\d{1,10}$/.test(item));
  if (bad === undefined) return items.map((item) => item.split(":").map(Number).join(":")).join();
  throw new KafkaError(
    ErrorCode.InvalidConfig,
    `Cannot use ${quote(bad)} in ${name}; give pairs of partition and broker like 0:1,0:2, or * alone`,
  );
}

export function checkThrottledRate(name: string, text: string): string {
  if (/^[1-9]\d{0,18}$/.test(text.trim())) return text.trim();
  throw new KafkaError(
    ErrorCode.InvalidRequest,
    `Cannot use ${quote(text)} for ${name}; give a whole number of bytes a second, from 1 up`,
  );
}
