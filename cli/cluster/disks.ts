/** Moves replicas between a node's `log.dirs`, as the paths in a plan ask. */
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { StartupError } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { flattened, nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { alterReplicaLogDirsApi } from "../../protocol/messages/alter_replica_log_dirs.ts";
import { describeLogDirsApi } from "../../protocol/messages/describe_log_dirs.ts";
import { showProgress } from "../progress.ts";

export interface Placement extends TopicPartition {
  readonly node: number;
  readonly path: string;
}

const POLL_INTERVAL_MS = 200;
/** How long a replica may be neither in its place nor on its way there, as while its node takes it up. */
const SETTLING_MS = 10_000;

/** Those that ask for a change. Fails at a directory that its node lacks, before anything has moved. */
export async function unmet(client: Client, placements: readonly Placement[]): Promise<Placement[]> {
  const left = [];
  for (const placement of placements) {
    const { isThere, isCopying } = await locate(client, placement);
    if (!isThere || isCopying) left.push(placement);
  }
  return left;
}

export async function place(client: Client, placements: readonly Placement[]): Promise<void> {
  for (const placement of placements) {
    const { topic, partition, node, path } = placement;
    const request = { dirs: [{ path, topics: [{ name: topic, partitions: [partition] }] }] };
    const { results } = await (await client.broker(node)).call(alterReplicaLogDirsApi, request);
    const [outcome] = results[0].partitions;
    if (outcome.errorCode === ErrorCode.KafkaStorageError) {
      throw failure(placement, "that disk is full or has failed; the node's log says more");
    }
    // A node that has no such replica yet makes it in that directory when it comes.
    if (outcome.errorCode !== ErrorCode.ReplicaNotAvailable) accepted(outcome);
  }
}

export async function awaitPlaced(client: Client, placements: readonly Placement[]): Promise<void> {
  let line = "Starting";
  using _progress = showProgress(() => line);
  for (const [done, placement] of placements.entries()) {
    line = `${done} of ${placements.length} on their disks; copying ${nameOf(placement)} to ${placement.path}`;
    for (let underWayAtMs = performance.now();; await sleep(POLL_INTERVAL_MS)) {
      const { isThere, isCopying } = await locate(client, placement);
      if (isThere) break;
      if (isCopying) underWayAtMs = performance.now();
      if (performance.now() - underWayAtMs < SETTLING_MS) continue;
      throw failure(placement, "the move was called off or given up; the node's log says more");
    }
  }
}

async function locate(client: Client, placement: Placement): Promise<{ isThere: boolean; isCopying: boolean }> {
  const { topic, partition, node, path } = placement;
  const request = { topics: [{ topic, partitions: [partition] }] };
  const { results } = await client.retry(async () =>
    accepted(await (await client.broker(node)).call(describeLogDirsApi, request))
  );
  const target = results.find(({ logDir }) => logDir === resolve("/", path));
  if (!target) {
    const known = results.map(({ logDir }) => logDir).join(", ");
    throw failure(placement, `it is not in the node's log.dirs; give "any" or one of ${known}`);
  }
  return {
    isThere: flattened(target.topics).some(({ isFutureKey }) => !isFutureKey),
    isCopying: results.some(({ topics }) => flattened(topics).some(({ isFutureKey }) => isFutureKey)),
  };
}

function failure(placement: Placement, reason: string): StartupError {
  return new StartupError(`Cannot move ${nameOf(placement)} to ${placement.path} on node ${placement.node}: ${reason}`);
}
