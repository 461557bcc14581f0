/**
 * The bodies that three nodes have really sent each other, changed and given to the same handlers again. A sender has
 * proved the cluster's secret, so a body is not checked, and one of the wrong shape may stop its node with a `TypeError`.
 * It must not hang it, make it grow or fail in any other way.
 */
import { Peers } from "../../broker/cluster/peers/peers.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { Site } from "../sim/cluster/site.ts";
import { batchOf } from "../support/records.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { isAccepted, mutate, mutateJson } from "./mutate.ts";

/** In virtual time. */
const ANSWER_TIMEOUT_MS = 120_000;

export function peerBodies(random) {
  let cluster;
  let failure;
  // A handler may keep a bad value, on which the node trips later.
  const onRejection = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
    failure.reject(event.reason);
  };
  addEventListener("unhandledrejection", onRejection);

  async function deliver() {
    const { site, kinds } = cluster;
    const { name, handler, link, body: { bytes, ...json } = {} } = random.pick(random.pick(kinds));
    const body = bytes && random.chance(0.5) ? json : structuredClone(mutateJson(random, json));
    if (bytes && body instanceof Object) body.bytes = body === json ? mutate(random, bytes) : bytes.slice();
    const giveUp = () => failure.reject(new Error(`This ${name} hangs: ${JSON.stringify(body)}`));
    using _hang = site.world.scheduler.after(ANSWER_TIMEOUT_MS, giveUp);
    const isHandled = await isAccepted([KafkaError, TypeError], () => handler(body, link));
    await site.sleep(1);
    return isHandled;
  }

  async function discard() {
    cluster?.site[Symbol.dispose]();
    cluster = undefined;
    await new Promise((resolve) => setImmediate(resolve)); // What is left of it may still reject.
  }

  return {
    async run() {
      if (!cluster) {
        failure = Promise.withResolvers();
        cluster = await Promise.race([overhear(random.integer(0, 2 ** 30), failure.reject), failure.promise]);
      }
      try {
        return await Promise.race([deliver(), failure.promise]);
      } catch (error) {
        await discard();
        if (!(error instanceof TypeError)) throw error;
        return false;
      }
    },
    async [Symbol.asyncDispose]() {
      await discard();
      removeEventListener("unhandledrejection", onRejection);
    },
  };
}

async function overhear(seed, onError) {
  const messages = [];
  const { handle } = Peers.prototype;
  let isListening = true;
  Peers.prototype.handle = function (method, handler) {
    handle.call(this, method, (body, link) => {
      if (isListening) messages.push({ name: method.name, handler, link, body: copyOf(body) });
      return handler(body, link);
    });
  };
  try {
    const site = await Site.form(3, { seed, onError });
    await site.createTopic("orders");
    await makeTraffic(site);
    return { site, kinds: [...Map.groupBy(messages, ({ name, body }) => `${name} ${body?.kind}`).values()] };
  } finally {
    isListening = false;
    Peers.prototype.handle = handle;
  }
}

const copyOf = (body) => structuredClone(body?.bytes ? { ...body, bytes: body.bytes.slice() } : body);

async function makeTraffic(site) {
  const { router, metadata } = site.followers("orders")[0].services;
  const partition = { topicId: site.image.topics.get("orders").id, index: 0 };
  await router.write({
    ...partition,
    bytes: batchOf(["routed"], { producerId: 7, producerEpoch: 0, baseSequence: 0 }),
  });
  await router.read({ ...partition, offset: 0, maxBytes: 1000 });
  await metadata.describeQuorum();

  const transaction = new TransactionalRequests("till");
  const atAnyNode = (request) =>
    site.world.until("a step of the transaction", async () => {
      for (const box of site.boxes) {
        using client = await box.connect();
        await client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3);
        const response = await request(client);
        if (!response.errorCode) return response;
      }
    });
  transaction.adopt(await atAnyNode(transaction.init()));
  await atAnyNode(transaction.produce("orders", ["sold"]));
  await atAnyNode(transaction.end(true));
  await site.sleep(500);
}
