/** A remote broker whose topics the site copies, and the check that each copy ends up with just what its source committed. */
import assert from "node:assert/strict";
import { downlinkStatus } from "../../../broker/downlink/status.ts";
import { KafkaError } from "../../../protocol/errors.ts";
import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { Caller, expectSuccess } from "./caller.ts";
import { contentOf, tableOf } from "./checker.ts";
import { KAFKA_PORT } from "./site.ts";
import { committedAt, Remote, REMOTE_IP } from "./uplink.ts";

const SMALL = { "segment.bytes": 1024 };
const TOPICS = {
  "hq.ledger": SMALL,
  "hq.news": { ...SMALL, "retention.bytes": 1024 },
  "hq.prices": { ...SMALL, "cleanup.policy": "compact", "delete.retention.ms": 100, "min.cleanable.dirty.ratio": 0 },
  "hq.menu": SMALL,
};

export function downlinkSettings(topics) {
  return { "uplink.bootstrap.servers": `${REMOTE_IP}:9092`, "downlink.topics": topics };
}

/** What a `read_committed` reader would get, by offset, timestamp and content. */
export async function readableAt(box, topic, index = 0) {
  const { startOffset } = box.partition(topic, index);
  return (await committedAt(box, topic, index)).filter(({ offset }) => offset >= startOffset)
    .map(({ offset, timestamp, key, value }) => ({ offset, timestamp, key, value }));
}

/** Returns the status once every replica of each topic's copy has the source's bounds, and no check of keys is due. */
export async function untilCopied(site, source, topics, timeoutMs = 120_000) {
  let status;
  const isCopy = (name) => {
    const [theirs, ours] = [source.services.metadata.image, site.image].map((image) => image?.topics.get(name));
    return ours?.copy?.sourceId === theirs.id && theirs.partitions.every((_, index) => {
      const { startOffset, log } = source.partition(name, index);
      return ours.copy.partitions[index]?.isUnchecked === false && ours.partitions[index].replicas.every((id) => {
        const replica = site.box(id).partition(name, index);
        return !site.box(id).services || replica?.id.topicId === ours.id && replica.startOffset === startOffset &&
            replica.log.endOffset === log.endOffset && (!replica.isLeader || replica.highWatermark === log.endOffset);
      });
    });
  };
  await site.world.until("the copies to catch up", async () => {
    await site.sleep(100);
    const { services } = site.running.find(({ services }) => services) ?? {};
    status = services && await downlinkStatus(services).catch((error) => assert(error instanceof KafkaError, error));
    const isIdle = (name) => status?.topics.some(({ topic, lag }) => topic === name && lag === 0);
    return topics.every((name) => isIdle(name) && isCopy(name));
  }, timeoutMs).catch((error) => Promise.reject(new Error(`${error.message}: ${JSON.stringify(status)}`)));
  return status;
}

export class Source extends Caller {
  #sentCount = 0;
  #wasRecreated = false;

  constructor(site) {
    super(site);
    Object.assign(site.settings, downlinkSettings("hq\\..*"));
    this.remote = new Remote(site, { "log.retention.check.interval.ms": 500, "log.cleaner.backoff.ms": 500 });
  }

  async start() {
    for (const name of Object.keys(TOPICS)) await this.#create(name);
    await this.#call((client) => client.call(findCoordinatorApi, { key: "first", keyType: 1 }, 3).then(expectSuccess));
    await untilCopied(this.site, this.remote.box, Object.keys(TOPICS));
  }

  async run(isRunning) {
    const keep = async (write) => {
      while (isRunning()) await this.#call(write).then(() => this.world.sleep(this.random.between(0, 300)));
    };
    const plain = (name) => (client) =>
      client.produce(name, this.#records(name), { partition: this.#partitionOf(name) });
    await Promise.all([
      this.remote.failWhile(isRunning),
      keep(this.#transactor("first")),
      keep(this.#transactor("second")),
      keep((client) => plain(this.random.pick(Object.keys(TOPICS)))(client)),
      keep(plain("hq.news")),
      this.#administer(),
    ]);
  }

  /** Returns the topics for which a loss may be reported. */
  async check() {
    const { site, remote: { box } } = this;
    // A new epoch ends whatever a producer left open.
    for (const id of ["first", "second"]) {
      await this.#call(async (client) => expectSuccess(await new TransactionalRequests(id).init()(client)));
    }
    await this.world.sleep(2000);
    await untilCopied(site, box, Object.keys(TOPICS), 300_000);
    await site.untilHealthy();
    for (const name of Object.keys(TOPICS)) {
      for (const [index, { replicas }] of site.image.topics.get(name).partitions.entries()) {
        const expected = await readableAt(box, name, index);
        for (const id of replicas) {
          const copied = await readableAt(site.box(id), name, index);
          const message = `The copy of ${name}-${index} on node ${id} is wrong`;
          if (name === "hq.prices") assert.deepEqual(liveOf(copied), liveOf(expected), message);
          else assert.deepEqual(copied, expected, message);
        }
      }
    }
    return ["hq.news", "hq.prices", ...this.#wasRecreated ? ["hq.menu"] : []].map((topic) => ({
      topic,
      mayBeLost: true,
    }));
  }

  #transactor(id) {
    return async (client) => {
      const requests = new TransactionalRequests(id);
      const started = await requests.init()(client);
      if (started.errorCode) return;
      requests.adopt(started);
      for (const name of ["hq.ledger", "hq.prices", "hq.ledger"]) {
        await requests.produce(name, this.#records(name), this.#partitionOf(name))(client);
        await this.world.sleep(this.random.between(0, 100));
      }
      await requests.end(this.random.chance(0.6))(client);
    };
  }

  async #administer() {
    await this.world.sleep(this.random.between(0, 15_000));
    const topics = [{ name: "hq.ledger", count: 2, assignments: null }];
    await this.#call((client) => client.call(createPartitionsApi, { topics, timeoutMs: 1000 }));
    this.#wasRecreated = this.random.chance(0.5);
    if (!this.#wasRecreated) return;
    await this.#call((client) => client.deleteTopic("hq.menu"));
    await this.#create("hq.menu");
  }

  async #create(name) {
    do await this.#call((client) => client.tryCreateTopic(name, { configs: TOPICS[name] })); while (
      await this.world.sleep(100), !this.remote.box.partition(name)
    );
  }

  #partitionOf(name) {
    return this.remote.box.partition(name, 1) ? this.random.integer(0, 1) : 0;
  }

  /** Keys come and go, so that a deleted one stays deleted. */
  #records(name) {
    return Array.from({ length: this.random.integer(1, 3) }, () => {
      const number = this.#sentCount++;
      const key = `k${(number >> 5) + this.random.integer(0, 3)}`;
      return { key, value: name === "hq.prices" && this.random.chance(0.4) ? null : `${number}`.padEnd(40, ".") };
    });
  }

  /** What counts is what the source's log holds in the end, so a write may be refused, or stored twice. */
  #call(call) {
    return this.persist(() => ({ host: REMOTE_IP, port: KAFKA_PORT }), call);
  }
}

/** Each side compacts at its own pace, so only the last record of each live key must be the same. */
function liveOf(records) {
  const table = tableOf(records);
  return records.filter(({ key, offset }) => table.get(key) === offset).map((it) => [it.offset, contentOf(it)]);
}
