/** The heartbeats' topic at the centre, through the Kafka API. Only its first partition is used. */
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import { offsetAfter } from "../../protocol/client/fetched.ts";
import { acceptedByLeader } from "../../protocol/client/leaders.ts";
import { EARLIEST, Isolation, positionsAt } from "../../protocol/client/offsets.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch } from "../../protocol/records.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { settingsOf, SMALL_SEGMENTS } from "../uplink/remote_topics.ts";
import { NO_TIMESTAMP } from "../uplink/timestamps.ts";
import { HeartbeatBoard } from "./board.ts";
import { formatKey } from "./heartbeat.ts";
import { type FleetStatus, judgeFleet } from "./judge.ts";

export const TOPIC_TEMPLATE = {
  partitionCount: 1,
  configs: {
    "cleanup.policy": "compact",
    "message.timestamp.type": "LogAppendTime",
  },
  // A status reads the whole topic.
  wishes: SMALL_SEGMENTS,
};

const WRITE_TIMEOUT_MS = 10_000;
const FETCH_BYTES = 4 * 1024 * 1024;
/** The last versions that name a topic. */
const BY_NAME = { maxVersion: 12 };
/** No site's key. Its tombstones are written for the sake of the answer, and compaction removes them. */
const CLOCK_KEY = "clock";

const encoder = new TextEncoder();

/** Returns the centre's time, if the topic stamps its records with that. Throws a `KafkaError`. */
export async function writeRecords(
  leader: BrokerConnection,
  topic: string,
  entries: readonly { key: string; value: string | null }[],
): Promise<number | undefined> {
  const records = encodeBatch(entries.map(({ key, value }) => ({
    key: encoder.encode(key),
    value: value === null ? null : encoder.encode(value),
    timestamp: NO_TIMESTAMP,
  })));
  const topicData = [{ name: topic, partitionData: [{ index: 0, records }] }];
  const options = { ...BY_NAME, timeoutMs: 2 * WRITE_TIMEOUT_MS };
  const { responses } = await leader.call(produceApi, { acks: -1, timeoutMs: WRITE_TIMEOUT_MS, topicData }, options);
  const { logAppendTimeMs } = acceptedByLeader(responses[0].partitionResponses[0], { topic, partition: 0 });
  return logAppendTimeMs >= 0 ? logAppendTimeMs : undefined;
}

/** Throws a `KafkaError`. */
export async function fleetStatus(client: Client, topic: string): Promise<FleetStatus> {
  const ownMs = client.host.clock.wallMs();
  const leader = await leaderIfAny(client, topic);
  if (!leader) return judgeFleet(new HeartbeatBoard(), { topic, centreMs: undefined, ownMs, configs: undefined });
  const configs = await settingsOf({ name: topic, id: "", leaders: [leader] }, [
    "cleanup.policy",
    "message.timestamp.type",
  ])
    .catch(ignoreRefusal);
  // Kafka tells its time only in the answer to a write. It is asked first, so that a slow read makes no site look silent.
  const centreMs = await writeRecords(leader, topic, [{ key: CLOCK_KEY, value: null }]).catch(ignoreRefusal);
  return judgeFleet(await readBoard(client, topic), { topic, centreMs, ownMs, configs });
}

/** Removes all that the sites of these names have written, unless a name is unknown. Throws a `KafkaError`. */
export async function forgetSites(
  client: Client,
  topic: string,
  names: readonly string[],
): Promise<{ unknown: string[] }> {
  const arrivals = await leaderIfAny(client, topic) ? (await readBoard(client, topic)).arrivals : [];
  const unknown = names.filter((name) => !arrivals.some((arrival) => arrival.name === name));
  if (unknown.length > 0) return { unknown };
  const tombstones = arrivals.filter(({ name }) => names.includes(name)).map((it) => ({
    key: formatKey(it),
    value: null,
  }));
  await client.retry(async () => await writeRecords(await leaderOf(client, topic), topic, tombstones));
  return { unknown };
}

async function leaderOf(client: Client, topic: string): Promise<BrokerConnection> {
  return await client.leaderOf(await client.topic(topic), 0);
}

function leaderIfAny(client: Client, topic: string): Promise<BrokerConnection | undefined> {
  return client.retry(() =>
    leaderOf(client, topic).catch((error) => {
      if (isRefusal(error, ErrorCode.UnknownTopicOrPartition)) return undefined;
      throw error;
    })
  );
}

/** Reads what is not committed too, so that nobody's open transaction can hold the status up. */
async function readBoard(client: Client, topic: string): Promise<HeartbeatBoard> {
  const board = new HeartbeatBoard();
  let [position] = await positionsAt(client, [{ topic, partition: 0 }], EARLIEST);
  let endOffset = Infinity;
  await client.retry(async () => {
    const leader = await leaderOf(client, topic);
    while (position.offset < endOffset) {
      const partitions = [{ partition: 0, fetchOffset: position.offset, partitionMaxBytes: FETCH_BYTES }];
      const request = {
        maxWaitMs: 0,
        minBytes: 0,
        isolationLevel: Isolation.Uncommitted,
        topics: [{ topic, partitions }],
      };
      const { responses } = accepted(await leader.call(fetchApi, request, BY_NAME));
      const { records, highWatermark } = acceptedByLeader(responses[0].partitions[0], position);
      board.add(records ?? NO_BYTES, position);
      const offset = offsetAfter(records ?? NO_BYTES, position);
      endOffset = Math.min(endOffset, highWatermark);
      // A broker that throttles a reader answers with nothing, which must not be taken for the end.
      if (offset === position.offset && offset < endOffset) {
        throw new KafkaError(
          ErrorCode.RequestTimedOut,
          `The broker sends nothing of ${topic} from offset ${offset} on`,
        );
      }
      position = { ...position, offset };
    }
  });
  return board;
}
