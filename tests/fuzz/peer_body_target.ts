/**
 * The bodies that three nodes have really sent each other, changed and sent again over their links. Whatever arrives, no
 * node may stop, hang or grow.
 */
import assert from "node:assert/strict";
import { Link } from "../../broker/peers/link.ts";
import { Peers } from "../../broker/peers/peers.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { Site } from "../sim/cluster/site.ts";
import { isAccepted, misshape, mutate, mutateJson } from "./mutate.ts";
import { ERRANDS, setScene } from "./peer_traffic.ts";

/** In virtual time. */
const ANSWER_TIMEOUT_MS = 120_000;

/** Requests, notices and replies of the wrong shape. None may reach code that trips on it, and the site must serve on. */
export async function peerShapes(random) {
  const cluster = await TappedCluster.form(random);
  return {
    run: () => random.chance(0.1) ? cluster.garbleReplies(misshape) : cluster.resendAny(misshape),
    async [Symbol.asyncDispose]() {
      using _ = cluster;
      await cluster.checkWell();
    },
  };
}

/** Also values of the right type. Peers are trusted, so those may mislead the site, or make a handler throw. */
export async function peerValues(random) {
  const cluster = await TappedCluster.form(random);
  return { run: () => cluster.resendAny(mutateJson), [Symbol.dispose]: () => cluster[Symbol.dispose]() };
}

export class TappedCluster {
  /** By method, whether or not it has been heard. */
  methods = new Map();
  /** By method and kind: what has been sent. */
  samples = new Map();
  #isListening = true;
  #changeReply;
  #patches = new DisposableStack();

  static async form(random) {
    const cluster = new TappedCluster(random);
    TappedCluster.#tap(cluster);
    const site = cluster.site = await Site.form(3, { seed: random.integer(0, 2 ** 30) });
    await setScene(site);
    for (const errand of ERRANDS) for (const box of site.boxes) await errand(box, site);
    await site.sleep(500);
    cluster.#isListening = false;
    site.world.expectsBugs = true;
    return cluster;
  }

  constructor(random) {
    this.random = random;
  }

  static #tap(cluster) {
    for (const send of ["call", "notify"]) {
      cluster.#patch(Link.prototype, send, (original) =>
        function (method, body) {
          if (cluster.#isListening) cluster.#note(this, send, method.name, body);
          return original.call(this, method, body);
        });
    }
    cluster.#patch(Peers.prototype, "handle", (original) =>
      function (method, handler) {
        cluster.methods.set(method.name, method);
        original.call(this, method, (body, link) => {
          const reply = handler(body, link);
          const change = cluster.#changeReply;
          return link && change && cluster.random.chance(0.3) ? Promise.resolve(reply).then(change) : reply;
        });
      });
  }

  /** A method that has not been heard is given another's body, so that a new one is covered from the start. */
  resendAny(change) {
    const { random } = this;
    const method = random.pick([...this.methods.values()]);
    const kinds = [...(this.samples.get(method.name) ?? random.pick([...this.samples.values()])).values()];
    const sample = random.pick(random.pick(kinds));
    return this.resend(method, sample, this.#changed(sample.body, change));
  }

  /** Sends `body` the way that a sample went, and tells whether it was taken. */
  async resend(method, { from, to, isBulk, send }, body) {
    const { peers } = this.site.boxes.find(({ machine }) => machine.ip === from).services;
    const { link } = await this.site.world.until("a link", () => peers.get(to));
    return await this.#finish(`${method.name} ${JSON.stringify(body)}`, async () => {
      await (isBulk ? await peers.bulkLink(to) : link)[send](method, body);
    }) && method.request(body);
  }

  async garbleReplies(change) {
    const errand = this.random.pick(ERRANDS);
    this.#changeReply = (reply) => this.#changed(reply, change);
    const isDone = await this.#finish(errand.name, () => errand(this.random.pick(this.site.boxes), this.site));
    this.#changeReply = undefined;
    return isDone;
  }

  /** The site serves, and no exception has been logged. */
  async checkWell() {
    const { site } = this;
    await site.untilHealthy();
    assert.equal((await site.produce("orders", ["afterwards"])).errorCode, 0);
    assert.equal((await site.readAll("orders")).at(-1), "afterwards");
    assert.deepEqual(site.logged(/\n +at /), []);
  }

  [Symbol.dispose]() {
    this.#patches.dispose();
    this.site[Symbol.dispose]();
  }

  async #finish(what, action) {
    const { site } = this;
    const hang = Promise.withResolvers();
    using _timer = site.world.scheduler.after(ANSWER_TIMEOUT_MS, () => hang.reject(new Error(`This hangs: ${what}`)));
    const isDone = await Promise.race([isAccepted([KafkaError], action), hang.promise]);
    await site.sleep(5);
    for (const box of site.boxes) assert(box.services, `Box ${box.name} has stopped after ${what}: ${box.failure}`);
    return isDone;
  }

  #changed(body, change) {
    const { random } = this;
    if (!body?.bytes) return change(random, JSON.parse(JSON.stringify(body ?? null)));
    if (random.chance(0.3)) return { ...body, bytes: mutate(random, body.bytes) };
    const changed = change(random, { ...body, bytes: true });
    return changed?.bytes === true ? { ...changed, bytes: body.bytes } : changed;
  }

  #note(link, send, name, body) {
    const from = link.wire.connection.localAddress.host;
    const to = link.peer.directoryId;
    const isBulk = this.site?.boxes.find(({ machine }) => machine.ip === from).services?.peers.get(to)?.link !== link;
    const copy = structuredClone(body?.bytes ? { ...body, bytes: body.bytes.slice() } : body);
    const kind = body?.entries?.[0]?.records[0]?.kind ?? body?.kind ?? body?.operation;
    this.samples.getOrInsert(name, new Map()).getOrInsert(kind, []).push({ from, to, isBulk, send, body: copy });
  }

  #patch(object, name, wrap) {
    const original = object[name];
    object[name] = wrap(original);
    this.#patches.defer(() => object[name] = original);
  }
}
