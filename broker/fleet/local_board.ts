/** The fleet's status at a centre that is this cluster, read from its own log. */
import { batchesBetween } from "../downlink/reading.ts";
import type { DownlinkContext } from "../downlink/context.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import type { TopicState } from "../metadata/records.ts";
import { HeartbeatBoard } from "./board.ts";
import { type FleetStatus, judgeFleet } from "./judge.ts";

type Centre = Pick<DownlinkContext, "router" | "host" | "config" | "metadata" | "nodeId" | "memory">;

/** This node's clock stands for that of the topic's leader, so that looking writes nothing. Throws a `KafkaError`. */
export async function localFleetStatus(centre: Centre, topic: TopicState): Promise<FleetStatus> {
  const { router, host, config, metadata, nodeId, memory: { shares: { background } } } = centre;
  const id = { topicId: topic.id, index: 0 };
  const [{ startOffset, highWatermark }] = await router.listAllOffsets({ partitions: [id] });
  // Before the read, so that a slow one makes no site look silent.
  const nowMs = host.clock.wallMs();
  const board = new HeartbeatBoard();
  let takenBytes = 0;
  try {
    for await (const batch of batchesBetween(centre, id, startOffset, highWatermark)) {
      board.add(batch, { topic: topic.name, partition: 0, offset: startOffset });
      if (board.heldBytes <= takenBytes) continue;
      background.take(board.heldBytes - takenBytes);
      takenBytes = board.heldBytes;
    }
    const settings = topicConfig(config, metadata.image, nodeId, topic);
    const configs = {
      "cleanup.policy": `${settings["cleanup.policy"]}`,
      "message.timestamp.type": settings["message.timestamp.type"],
    };
    return judgeFleet(board, { topic: topic.name, centreMs: nowMs, ownMs: nowMs, configs });
  } finally {
    background.release(takenBytes);
  }
}
