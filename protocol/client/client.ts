/**
 * A Kafka client, which the command line and the uplink use. `Client` finds brokers and keeps a `BrokerConnection` to each;
 * `Producer`, `Consumer` and `GroupMember` are built on it. Whatever a broker or a socket refuses is a `KafkaError`.
 */
import { type Address, formatAddress } from "../../host/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import type { ResponseOf } from "../api.ts";
import { ErrorCode, isRetriable, KafkaError, quote } from "../errors.ts";
import { findCoordinatorApi } from "../messages/find_coordinator.ts";
import { metadataApi } from "../messages/metadata.ts";
import { BrokerConnection, type ClientHost } from "./broker_connection.ts";
import type { ClientOptions } from "./options.ts";
import { accepted, DiagnosedError, diagnosisOf } from "./refusals.ts";

/** Long enough for a leader to be replaced. */
export const RETRY_TIMEOUT_MS = 15_000;
/** For work that is under way, and so has the right addresses: long enough for a broker to restart. */
export const OUTAGE_TIMEOUT_MS = 120_000;
const FIRST_RETRY_MS = 20;
const MAX_RETRY_MS = 1000;
/** A broker that has lost power closes no socket, and must be given up on well within a group's session. */
const LOOKUP_TIMEOUT_MS = 10_000;

export type ClusterMetadata = ResponseOf<typeof metadataApi>;
export type TopicMetadata = ClusterMetadata["topics"][number];

export enum KeyType {
  Group = 0,
  Transaction = 1,
}

/** It works with Rivulet and Apache Kafka alike. */
export class Client implements Disposable {
  /** By address. */
  readonly #connections = new Map<string, Promise<BrokerConnection>>();
  readonly #brokers = new Map<number, Address>();
  readonly #closing = new AbortController();
  #any?: BrokerConnection;

  constructor(readonly host: ClientHost, readonly options: ClientOptions) {}

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** A client with connections of its own, for calls that must not wait behind this one's. */
  fork(): Client {
    const fork = new Client(this.host, this.options);
    for (const [nodeId, address] of this.#brokers) fork.#brokers.set(nodeId, address);
    return fork;
  }

  /** Whichever broker answers. If none does, throws why the first did not. */
  async any(): Promise<BrokerConnection> {
    if (this.#any?.isClosed === false) return this.#any;
    let failure: unknown;
    for (const address of [...this.options.bootstrap, ...this.#brokers.values()]) {
      try {
        return this.#any = await this.#connect(address);
      } catch (error) {
        if (!isRetriable(error)) throw error;
        failure ??= error;
      }
    }
    throw failure;
  }

  async broker(nodeId: number): Promise<BrokerConnection> {
    if (!this.#brokers.has(nodeId)) await this.metadata([]);
    const address = this.#brokers.get(nodeId);
    if (!address) throw new KafkaError(ErrorCode.BrokerNotAvailable, `Broker ${nodeId} is not running`);
    return await this.#connect(address).catch((error) => {
      if (
        !isRetriable(error) || this.options.bootstrap.some((given) => formatAddress(given) === formatAddress(address))
      ) throw error;
      const remedy = `broker ${nodeId} gives that as its address, so start it or correct its advertised.listeners`;
      throw new DiagnosedError(error.code, { ...diagnosisOf(error), remedy });
    });
  }

  /** Null asks for all topics. Each may have an error of its own. */
  async metadata(names: readonly string[] | null, { mayCreate } = { mayCreate: false }): Promise<ClusterMetadata> {
    const topics = names && names.map((name) => ({ name }));
    const timeoutMs = names && !mayCreate ? LOOKUP_TIMEOUT_MS : undefined;
    const request = { topics, allowAutoTopicCreation: mayCreate };
    const response = await (await this.any()).call(metadataApi, request, { timeoutMs });
    this.#brokers.clear();
    for (const { nodeId, host, port } of response.brokers) this.#brokers.set(nodeId, { host, port });
    return response;
  }

  /** With its partitions in order. */
  async topic(name: string, options?: { mayCreate: boolean }): Promise<TopicMetadata> {
    const [topic] = (await this.metadata([name], options)).topics;
    if (topic.errorCode === ErrorCode.UnknownTopicOrPartition) {
      throw new KafkaError(topic.errorCode, `Topic ${quote(name)} does not exist`);
    }
    return { ...accepted(topic), partitions: topic.partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex) };
  }

  async leaderOf(topic: TopicMetadata, index: number): Promise<BrokerConnection> {
    const { leaderId } = requirePartition(topic, index);
    if (leaderId >= 0) return await this.broker(leaderId);
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `${topic.name}-${index} has no leader now`);
  }

  async coordinatorOf(key: string, keyType = KeyType.Group): Promise<BrokerConnection> {
    const options = { maxVersion: 3, timeoutMs: LOOKUP_TIMEOUT_MS };
    const found = await (await this.any()).call(findCoordinatorApi, { key, keyType }, options);
    const { nodeId, host, port } = accepted(found);
    this.#brokers.set(nodeId, { host, port });
    return await this.broker(nodeId);
  }

  /** Repeats `attempt` for as long as its errors are retriable. It should look its broker up anew each time. */
  retry<Result>(attempt: () => Promise<Result>, timeoutMs = RETRY_TIMEOUT_MS): Promise<Result> {
    const backoff = new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
    return retry(this.host.clock, { backoff, timeoutMs, signal: this.closed, isRetriable }, attempt);
  }

  /** Calls that are under way fail. */
  [Symbol.dispose](): void {
    this.#closing.abort();
    for (const opening of this.#connections.values()) {
      opening.then((connection) => connection[Symbol.dispose](), () => {});
    }
  }

  async #connect(address: Address): Promise<BrokerConnection> {
    if (this.closed.aborted) throw new KafkaError(ErrorCode.NetworkException, "The client is closed");
    const key = formatAddress(address);
    const opening = this.#connections.get(key) ?? BrokerConnection.open(this.host, address, this.options);
    const forget = () => this.#connections.get(key) === opening && this.#connections.delete(key);
    this.#connections.set(key, opening);
    opening.catch(forget);
    const connection = await opening;
    if (!connection.isClosed) return connection;
    forget();
    return await this.#connect(address);
  }
}

export function requirePartition({ name, partitions }: TopicMetadata, index: number): TopicMetadata["partitions"][0] {
  if (partitions[index]) return partitions[index];
  throw new DiagnosedError(ErrorCode.UnknownTopicOrPartition, {
    problem: `Topic ${name} has no partition ${index}`,
    remedy: `its last is ${partitions.length - 1}`,
  });
}
