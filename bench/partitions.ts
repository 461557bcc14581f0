/** Who leads and follows what. This goes through @platformatic/kafka, because kafkajs knows no leader epochs. */
import { setTimeout as sleep } from "node:timers/promises";
import { Admin, type ClusterPartitionMetadata, GenericError } from "@platformatic/kafka";
import type { Cluster } from "../scripts/harness/clusters.ts";
import type { Target } from "./contenders.ts";

const POLL_INTERVAL_MS = 100;
const TIMEOUT_MS = 120_000;

export async function describePartitions(target: Target, topic: string): Promise<ClusterPartitionMetadata[]> {
  const admin = new Admin({ clientId: "bench", bootstrapBrokers: target.bootstrapServers.split(",") });
  try {
    const metadata = await admin.metadata({ topics: [topic] });
    return metadata.topics.get(topic)!.partitions;
  } finally {
    await admin.close();
  }
}

/** Waits until every node says that every node is in sync. One that has just come back may not know better yet. */
export async function untilInSync({ nodes }: Cluster, topic: string): Promise<void> {
  const deadlineMs = performance.now() + TIMEOUT_MS;
  let cause: unknown;
  while (performance.now() < deadlineMs) {
    try {
      const views = await Promise.all(nodes.map((node) => describePartitions(node, topic)));
      if (views.flat().every(({ isr }) => isr.length === nodes.length)) return;
    } catch (error) {
      // A node may not have heard of the topic yet.
      if (!GenericError.isGenericError(error as Error)) throw error;
      cause = error;
    }
    await sleep(POLL_INTERVAL_MS);
  }
  throw new Error(`The replicas of ${topic} were not all in sync after ${TIMEOUT_MS} ms`, { cause });
}
