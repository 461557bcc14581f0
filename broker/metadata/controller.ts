/** The controller decides. It reads the image and returns the records that would carry out a command, or refuses. */
import type { Random } from "../../host/mod.ts";
import type { AlterOverrides, Command, Register } from "./commands.ts";
import type { Image } from "./image.ts";
import type { MetadataRecord, Overrides } from "./records.ts";
import { unknownTopic } from "./topic_names.ts";
import { createTopic, deleteTopic, growTopic } from "./topics.ts";

export function decide(image: Image, command: Command, random: Random): MetadataRecord[] {
  switch (command.kind) {
    case "register":
      return register(image, command);
    case "createTopic":
      return createTopic(image, command, random);
    case "growTopic":
      return growTopic(image, command);
    case "deleteTopic":
      return deleteTopic(image, command.topicId);
    case "alterOverrides":
      return [alterOverrides(image, command)];
    case "allocateProducerIds":
      return [{ kind: "producerIds", nextId: image.nextProducerId + command.count }];
  }
}

/** Every start gets a new node epoch, and a new leader epoch for each partition that the node leads. */
function register(image: Image, { nodeId: id, directoryId, endpoints }: Register): MetadataRecord[] {
  const epoch = (image.nodes.get(id)?.epoch ?? 0) + 1;
  const records: MetadataRecord[] = [{ kind: "node", node: { id, directoryId, epoch, endpoints } }];
  for (const topic of image.topics.values()) {
    topic.partitions.forEach((old, index) => {
      if (old.leader !== id) return;
      const state = { ...old, leaderEpoch: old.leaderEpoch + 1, partitionEpoch: old.partitionEpoch + 1 };
      records.push({ kind: "partition", topicId: topic.id, index, state });
    });
  }
  return records;
}

function alterOverrides(image: Image, { target, changes, replace }: AlterOverrides): MetadataRecord {
  const change = (old: Overrides | undefined): Overrides =>
    Object.fromEntries(
      Object.entries({ ...(replace ? {} : old), ...changes }).filter((entry): entry is [string, string] =>
        entry[1] !== null
      ),
    );
  if ("nodeId" in target) {
    return { kind: "brokerOverrides", ...target, overrides: change(image.brokerOverrides.get(target.nodeId)) };
  }
  const topic = image.topics.get(target.topic);
  if (!topic) throw unknownTopic(target.topic);
  return { kind: "topicOverrides", topicId: topic.id, overrides: change(topic.overrides) };
}
