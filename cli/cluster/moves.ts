/** Starts the moves of partitions, and follows them to their end. */
import { setTimeout as sleep } from "node:timers/promises";
import { StartupError } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { byName, flattened, inOrder, nameOf, nested, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { alterPartitionReassignmentsApi } from "../../protocol/messages/alter_partition_reassignments.ts";
import { describeLogDirsApi } from "../../protocol/messages/describe_log_dirs.ts";
import { listPartitionReassignmentsApi } from "../../protocol/messages/list_partition_reassignments.ts";
import { ADMIN_TIMEOUT_MS } from "../connect.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { print } from "../print.ts";
import { showProgress } from "../progress.ts";
import { partitionsNamed } from "../selection.ts";
import { count, size } from "../wording.ts";
import { awaitPlaced, place, type Placement } from "./disks.ts";
import { elect } from "./elect_leaders.ts";
import { clearThrottle, type Move, throttleMoves } from "./throttle.ts";

export interface MoveOptions extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly dryRun?: boolean;
  readonly wait: boolean;
  readonly throttle?: number;
}

const POLL_INTERVAL_MS = 500;
/** How far a broker's metadata may be behind the controller's. */
const SETTLING_MS = 10_000;

export async function movesUnderWay(client: Client): Promise<Move[]> {
  const { topics } = await client.retry(async () =>
    accepted(await (await client.any()).call(listPartitionReassignmentsApi, { timeoutMs: ADMIN_TIMEOUT_MS }))
  );
  return inOrder(flattened(topics)).map(({ topic, partition, replicas, addingReplicas, removingReplicas }) => ({
    topic,
    partition,
    from: replicas.filter((id) => !addingReplicas.includes(id)),
    to: replicas.filter((id) => !removingReplicas.includes(id)),
  }));
}

/** Null cancels a move. */
export async function submit(
  client: Client,
  targets: readonly (TopicPartition & { to: readonly number[] | null })[],
): Promise<void> {
  const topics = nested(targets, ({ partition, to }) => ({ partitionIndex: partition, replicas: to }));
  const request = { timeoutMs: ADMIN_TIMEOUT_MS, topics };
  const results = flattened(
    accepted(await (await client.any()).call(alterPartitionReassignmentsApi, request)).responses,
  );
  const refused = results.filter(({ errorCode }) => errorCode);
  if (refused.length === 0) return;
  const [{ errorCode, errorMessage, ...first }] = refused;
  const others = refused.length < results.length ? ` (${results.length - refused.length} others were accepted)` : "";
  accepted({ errorCode, errorMessage: errorMessage && `${nameOf(first)}: ${errorMessage}${others}` });
}

export async function carryOut(
  client: Client,
  moves: readonly Move[],
  { wait, json, throttle }: MoveOptions,
  placements: readonly Placement[] = [],
): Promise<void> {
  const say = (line: string) => json || print(line);
  const partitions = count(moves.length, "partition");
  await place(client, placements);
  if (throttle) await throttleMoves(client, [...byName([...await movesUnderWay(client), ...moves]).values()], throttle);
  try {
    await submit(client, moves);
  } catch (error) {
    if (throttle) await unthrottleIfDone(client);
    throw error;
  }
  if (throttle) {
    say("If this command does not see the moves end, remove the throttle with rivulet cluster reassign --verify.");
  }
  if (!wait) return void say(`Moving ${partitions}. rivulet cluster reassign --list shows what is left.`);
  say(`Moving ${partitions}. The cluster carries on with this if you press Ctrl-C.`);
  await follow(client, moves);
  if (throttle) await unthrottleIfDone(client);
  await confirm(client, moves);
  await awaitPlaced(client, placements);
  await elect(client, "preferred", moves); // A node that is down gets its leads when it is back.
  say(`Moved ${partitions}.`);
}

/** All moves share the rates, so those stay while any is under way. Returns whether it removed a throttle. */
export async function unthrottleIfDone(client: Client): Promise<boolean> {
  return (await movesUnderWay(client)).length === 0 && await clearThrottle(client);
}

async function follow(client: Client, moves: readonly Move[]): Promise<void> {
  const own = byName(moves);
  let line = "Starting";
  using _progress = showProgress(() => line);
  for (;; await sleep(POLL_INTERVAL_MS)) {
    const left = (await movesUnderWay(client)).filter((move) => own.has(nameOf(move)));
    if (left.length === 0) return;
    const done = `${moves.length - left.length} of ${count(moves.length, "partition")}`;
    line = `${done} moved; ${await whatIsLeft(client, left)}`;
  }
}

async function whatIsLeft(client: Client, moves: readonly Move[]): Promise<string> {
  const topics = nested(moves, ({ partition }) => partition).map(({ name, partitions }) => ({
    topic: name,
    partitions,
  }));
  const sizes = new Map<number, Map<string, { partitionSize: number }>>();
  for (const id of new Set(moves.flatMap(({ from, to }) => [...from, ...to]))) {
    try {
      const { results } = await (await client.broker(id)).call(describeLogDirsApi, { topics }, { timeoutMs: 5000 });
      sizes.set(id, byName(results.flatMap(({ topics }) => flattened(topics))));
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (moves.some(({ to }) => to.includes(id))) return `waiting for node ${id}, which does not answer`;
    }
  }
  const missing = moves.flatMap((move) => {
    const sizeOn = (id: number) => sizes.get(id)?.get(nameOf(move))?.partitionSize ?? 0;
    const full = Math.max(...move.from.map(sizeOn));
    return move.to.filter((id) => !move.from.includes(id)).map((id) => Math.max(0, full - sizeOn(id)));
  });
  return `${size(missing.reduce((sum, bytes) => sum + bytes, 0))} left to copy`;
}

/** A move that was cancelled ends too. */
async function confirm(client: Client, moves: readonly Move[]): Promise<void> {
  const topics = [...new Set(moves.map(({ topic }) => topic))];
  for (const deadlineMs = performance.now() + SETTLING_MS;; await sleep(POLL_INTERVAL_MS / 5)) {
    const now = byName(await partitionsNamed(client, topics));
    const unfinished = moves.find((move) => now.get(nameOf(move))?.replicaNodes.join() !== move.to.join());
    if (!unfinished) return;
    if (performance.now() < deadlineMs) continue;
    throw new StartupError(
      `Cannot move ${
        nameOf(unfinished)
      } to ${unfinished.to}: the move was cancelled or replaced; see rivulet topics describe`,
    );
  }
}
