/** Keeps what clients add to the metadata within each node's share of memory for partitions. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Command } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import { isDeadLetterTopic } from "../metadata/uplink_scope.ts";

const MIB = 1024 * 1024;
/** Users, ACLs, quotas and configs may take this much of the share even if topics fill it, or nobody could rein those in. */
const ASSURED_TO_SETTINGS = 1 / 16;

const ADDS_REPLICAS: readonly Command["kind"][] = ["createTopic", "growTopic", "copyTopic", "reassign"];
const ADDS_SETTINGS: readonly Command["kind"][] = ["alterOverrides", "alterUser", "alterQuota", "createAcls"];

export class MetadataMemoryFull extends KafkaError {
  constructor(message: string) {
    super(ErrorCode.PolicyViolation, `${message}, or raise its memory.max.bytes`);
  }
}

/** Throws if the command has taken a node past its share, or further past. What the cluster does by itself is never refused. */
export function checkMemory(before: Image, after: Image, command: Command): void {
  const addsSettings = ADDS_SETTINGS.includes(command.kind);
  if (!addsSettings && !ADDS_REPLICAS.includes(command.kind)) return;
  if (command.kind === "createTopic" && isEssential(before, command.name)) return;
  // Release 0.1.0 tells none, and as controller it drops what others tell. Such a node is taken to be like the largest.
  const largestBytes = Math.max(...after.nodes.values().map((node) => node.replicaMemoryBytes ?? 0)) || Infinity;
  for (const { id, replicaMemoryBytes: limitBytes = largestBytes, leaving } of after.nodes.values()) {
    const bytes = after.memoryBytesOn(id);
    if (leaving || bytes <= limitBytes || bytes <= before.memoryBytesOn(id)) continue;
    if (addsSettings && after.settingsBytes <= ASSURED_TO_SETTINGS * limitBytes) continue;
    const shortage = `Node ${id} has ${(limitBytes / MIB).toFixed(1)} MiB of memory for partitions and other metadata`;
    throw new MetadataMemoryFull(
      addsSettings
        ? `${shortage}, which is full; remove users, ACLs, quotas, configs or topics`
        : `${shortage}, too little for ${after.load().replicas(id)} partitions; delete topics`,
    );
  }
}

/** Groups, transactions and the uplink must work on a node that is full of topics. */
function isEssential(image: Image, topicName: string): boolean {
  return isInternalTopic(topicName) || isDeadLetterTopic(image, topicName);
}
