/** Kafka's replication throttles. Rivulet has none, but kafka-reassign-partitions clears them after every move. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";

export function isThrottle(name: string): boolean {
  return /^((leader|follower)\.replication\.throttled\.(rate|replicas)|replica\.alter\.log\.dirs\.io\.max\.bytes\.per\.second)$/
    .test(name);
}

/** An empty value throttles nothing, and is what tools send when they spell out a topic's defaults. */
export function refuseThrottle(name: string, text: string): void {
  if (!isThrottle(name) || text.trim() === "") return;
  throw new KafkaError(
    ErrorCode.InvalidConfig,
    `Rivulet does not throttle replication, so ${name} cannot be set; leave it out, or reassign without --throttle`,
  );
}
