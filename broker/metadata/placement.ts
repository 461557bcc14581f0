import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Assignments } from "./commands.ts";
import type { Image } from "./image.ts";

export function defaultReplicationFactor(image: Image): number {
  return Math.min(3, image.nodes.size);
}

/** Chooses the replicas of `count` new partitions. */
export function place(image: Image, count: number, factor: number): Assignments {
  const ids = [...image.nodes.keys()];
  if (factor < 1 || factor > ids.length) {
    throw new KafkaError(
      ErrorCode.InvalidReplicationFactor,
      `Replication factor ${factor} is not between 1 and the ${ids.length} broker(s) of this cluster`,
    );
  }
  return Array.from({ length: count }, (_, i) => Array.from({ length: factor }, (_, j) => ids[(i + j) % ids.length]));
}
