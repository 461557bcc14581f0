/** Which topics are the downlink's copies, and which node keeps them up to date. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Image } from "./image.ts";
import type { NodeState, TopicState } from "./records.ts";
import { firstActive } from "./uplink_scope.ts";

/** A copy takes these from its source. */
export const FOLLOWED_CONFIGS: string[] = ["cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms"];

export function hasDownlink(image: Image): boolean {
  return image.nodes.values().some(({ downlinkPatterns }) => downlinkPatterns);
}

/** One node copies for the whole site. */
export function copierOf(image: Image): NodeState | undefined {
  return firstActive(image, ({ downlinkPatterns }) => downlinkPatterns !== undefined);
}

export function refusedForCopy({ name }: Pick<TopicState, "name">): KafkaError {
  return new KafkaError(
    ErrorCode.PolicyViolation,
    `${name} is a read-only copy that the downlink has made of another cluster's topic; change the original instead`,
  );
}

/** For a copier that was cut off while another took its place, and has come back with what it knew before. */
export function overtaken(topicName: string): KafkaError {
  return new KafkaError(ErrorCode.StaleBrokerEpoch, `Another node has copied more of ${topicName} meanwhile`);
}
