import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { Client } from "../../support/client.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { KAFKA_PORT } from "./site.ts";

const REQUEST_TIMEOUT_MS = 3000;
const RETRIABLE = [
  "UnknownTopicOrPartition",
  "LeaderNotAvailable",
  "NotLeaderOrFollower",
  "RequestTimedOut",
  "NotEnoughReplicas",
  "NotEnoughReplicasAfterAppend",
  "KafkaStorageError",
  "OffsetNotAvailable",
  "CoordinatorLoadInProgress",
  "CoordinatorNotAvailable",
  "NotCoordinator",
  "ConcurrentTransactions",
  "UnstableOffsetCommit",
].map((name) => ErrorCode[name]);

export class Retry extends Error {}

export function isRetriable(error) {
  return error instanceof Retry || error instanceof ConnectionClosed || /^E[A-Z]+$/.test(error.code);
}

export function expectSuccess({ errorCode, errorMessage }) {
  if (RETRIABLE.includes(errorCode)) throw new Retry();
  if (errorCode !== ErrorCode.None) assert.fail(`A client was told ${ErrorCode[errorCode]}: ${errorMessage}`);
}

/** Calls as real clients do: it finds brokers through metadata, times out, and retries. */
export class Caller {
  #coordinators = new Map();

  constructor(site) {
    this.site = site;
    this.world = site.world;
    this.random = site.world.random;
  }

  anyBox() {
    return { host: this.random.pick(this.site.boxes).machine.ip, port: KAFKA_PORT };
  }

  leaderOf(name, partition) {
    return this.#attempt(this.anyBox(), async (client) => {
      const { brokers, topics: [topic] } = await client.call(metadataApi, {
        topics: [{ name }],
        allowAutoTopicCreation: false,
      });
      expectSuccess(topic);
      expectSuccess(topic.partitions[partition]);
      return brokers.find(({ nodeId }) => nodeId === topic.partitions[partition].leaderId);
    });
  }

  coordinatorOf(key, keyType = 0) {
    // Clients come back to where they were, although that node may have been replaced without knowing.
    if (this.#coordinators.has(`${keyType} ${key}`) && this.random.chance(0.2)) {
      return this.#coordinators.get(`${keyType} ${key}`);
    }
    return this.#attempt(this.anyBox(), async (client) => {
      const response = await client.call(findCoordinatorApi, { key, keyType }, 3);
      expectSuccess(response);
      if (this.random.chance(0.1)) this.#coordinators.set(`${keyType} ${key}`, response);
      return response;
    });
  }

  /** Makes one call after another on one connection, and finds the broker anew after each failure. */
  keepCalling(locate, goesOn, call) {
    return this.persist(locate, async (client, renewTimeout) => {
      while (await goesOn()) {
        await call(client);
        renewTimeout();
        await this.world.sleep(this.random.chance(0.45) ? this.random.between(0, 1000) : this.random.between(0, 20));
      }
    });
  }

  /** Makes a call on a new connection, and again until it succeeds. */
  persist(locate, call) {
    return this.retry(async () => this.#attempt(await locate(), call));
  }

  /** Returns a function like `persist`, which keeps its connection from one call to the next until one fails. */
  stayWith(locate) {
    let client;
    return (call, timeoutMs = REQUEST_TIMEOUT_MS) =>
      this.retry(async () => {
        client ??= await this.connect(await locate());
        using _timer = this.world.scheduler.after(timeoutMs, () => client.close());
        try {
          return await call(client);
        } catch (error) {
          client = void client.close();
          throw error;
        }
      });
  }

  async retry(attempt) {
    while (true) {
      try {
        return await attempt();
      } catch (error) {
        if (!isRetriable(error)) throw error;
        await this.world.sleep(this.random.between(20, 400));
      }
    }
  }

  connect({ host, port }) {
    return Client.connect(this.site.clientHost, { host, port });
  }

  async #attempt(address, call) {
    using client = await this.connect(address);
    let timer;
    const renewTimeout = () => {
      timer?.[Symbol.dispose]();
      timer = this.world.scheduler.after(REQUEST_TIMEOUT_MS, () => client.close());
    };
    renewTimeout();
    try {
      return await call(client, renewTimeout);
    } finally {
      timer[Symbol.dispose]();
    }
  }
}
