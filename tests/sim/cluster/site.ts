import { Broker } from "../../../broker/broker.ts";
import { loadConfig } from "../../../broker/config/mod.ts";
import { Client } from "../../support/client.ts";
import { World } from "../world.ts";

export const KAFKA_PORT = 9092;
export const HTTP_PORT = 8082;

/** Boxes on a simulated LAN, each running the real broker with the same command. */
export class Site {
  boxes = [];
  /** Each is called with the box, the link, the method's name and the body of every call or notice to a peer. */
  sendListeners = new Set();
  /** Called with a box whose `raft` has just been read from its disk. */
  onRaftStart;
  /** Stands in for the encryption between peers, if set. */
  createCipher;

  constructor({ settings = {}, ...options } = {}) {
    this.world = new World(options);
    this.lan = this.world.lan;
    this.settings = { "cluster": "shop", "cluster.secret": "the secret of this shop", ...settings };
    this.clientHost = this.world.addMachine("client").spawn().host;
  }

  /** A cluster of `count` boxes that is ready and has its voters. */
  static async form(count, { settings, ...options } = {}) {
    const site = new Site({ settings: { expect: count, ...settings }, ...options });
    for (let i = 0; i < count; i++) site.addBox().start();
    await site.untilHealthy();
    return site;
  }

  addBox(settings = {}) {
    const box = new Box(this, this.world.addMachine(String.fromCharCode(97 + this.boxes.length)), settings);
    this.boxes.push(box);
    return box;
  }

  /** A broker that runs alone, and is no part of the site. */
  addOutsider(name, ip, settings = {}) {
    const machine = Object.assign(this.world.addMachine(name), { ip });
    const { world, clientHost, createCipher } = this;
    return new Box({ world, clientHost, createCipher, settings: {} }, machine, settings);
  }

  get running() {
    return this.boxes.filter((box) => box.broker);
  }

  /** The image of the controller, or failing that of any box that serves. */
  get image() {
    return (this.controller ?? this.boxes.find((box) => box.services))?.services.metadata.image;
  }

  get controller() {
    return this.boxes.find(({ services }) => services && services.metadata.controller?.id === services.nodeId);
  }

  box(nodeId) {
    return this.boxes.findLast((box) => box.nodeId === nodeId);
  }

  state(topic, index = 0) {
    return this.image?.topics.get(topic)?.partitions[index];
  }

  leader(topic, index = 0) {
    return this.box(this.state(topic, index)?.leader);
  }

  followers(topic, index = 0) {
    const { replicas, leader } = this.state(topic, index);
    return replicas.filter((id) => id !== leader).map((id) => this.box(id));
  }

  /** What keeps the running boxes from being one whole cluster, with every replica in sync and at rest. */
  get ailment() {
    const { image, running } = this;
    if (!this.controller) return "no controller";
    const idle = running.find(({ services }) =>
      !services || services.metadata.controller?.id !== this.controller.nodeId
    );
    if (idle) return `box ${idle.name} does not serve`;
    const nodes = [...image.nodes.values()];
    const absent = nodes.find(({ id, status, leaving }) => status !== "active" || leaving || !this.box(id)?.services);
    if (absent || nodes.length !== running.length) return `nodes: ${JSON.stringify(nodes)}`;
    if (image.voters.length !== ([1, 1, 3, 3][nodes.length - 1] ?? 5)) return `${image.voters.length} voters`;
    for (const { name, partitions } of image.topics.values()) {
      for (const [index, state] of partitions.entries()) {
        const { replicas, isr, leader, reassignment, replicationFactor } = state;
        const isWhole = isr.length === replicas.length && leader >= 0 && !reassignment &&
          replicas.length === (replicationFactor ?? Math.min(3, image.brokers.length)) &&
          replicas.every((id) => this.box(id).partition(name, index));
        if (!isWhole) return `${name}-${index}: ${JSON.stringify(state)}`;
      }
    }
    const describe = (image) => JSON.stringify([image.voters, [...image.nodes.values()], [...image.topics.values()]]);
    if (running.some(({ services }) => describe(services.metadata.image) !== describe(image))) {
      return "the images differ";
    }
    return undefined;
  }

  async untilHealthy(timeoutMs = 120_000) {
    await this.world.until("a healthy cluster", () => !this.ailment, timeoutMs).catch((error) => {
      throw new Error(`${error.message}; ${this.ailment}`);
    });
  }

  /** Creates a topic, and waits until every box that is to hold it does. */
  async createTopic(name, options?) {
    using client = await this.controller.connect();
    await client.createTopic(name, options);
    await this.sleep(100);
  }

  /** One call to a partition's leader, on a connection of its own. */
  async atLeader(topic, index, call) {
    const leader = await this.world.until(
      "a leader",
      () => this.leader(topic, index)?.partition(topic, index)?.isLeader && this.leader(topic, index),
    );
    using client = await leader.connect();
    return await call(client);
  }

  produce(topic, values, options = {}) {
    return this.atLeader(topic, options.partition ?? 0, (client) => client.produce(topic, values, options));
  }

  /** Looks for the leader anew at each try, since one may be replaced before it has a watermark. */
  readAll(topic, index = 0) {
    const read = async (client) => {
      const { errorCode } = await client.listOffset(topic, -1, { partition: index });
      return !errorCode && await client.readAll(topic, index);
    };
    return this.world.until("the watermark", () => this.atLeader(topic, index, read));
  }

  sleep(delayMs) {
    return this.world.sleep(delayMs);
  }

  logged(pattern) {
    return this.world.lines.filter((line) => pattern.test(line));
  }

  [Symbol.dispose]() {
    this.world[Symbol.dispose]();
  }
}

class Box {
  /** Set from the start of a process to its end. */
  broker;
  /** Of the last process. */
  raft;
  /** The drive on which a broker last became ready. */
  servedFrom;
  /** Why the last process stopped by itself. */
  failure;
  /** Called when that happens. */
  onFailure = () => {};

  constructor(site, machine, settings) {
    this.site = site;
    this.machine = machine;
    this.name = machine.name;
    this.settings = settings;
  }

  get services() {
    return this.process?.isAlive ? this.broker?.services : undefined;
  }

  partition(topic, index = 0) {
    return this.services?.replicas.partition(topic, index);
  }

  /** Resolves once the broker is ready. Not at all if it is killed first, and with the error if it stops by itself. */
  async start(changedSettings = {}) {
    const settings = Object.entries({ ...this.site.settings, ...Object.assign(this.settings, changedSettings) });
    const set = Object.fromEntries(
      settings.filter(([, value]) => value !== undefined).map(([key, value]) => [key, String(value)]),
    );
    const { config } = loadConfig({
      set,
      flags: { dataDir: set["log.dirs"] ? undefined : "/data", host: "0.0.0.0", allowAnonymous: true },
    });
    const process = this.process = this.machine.spawn();
    this.failure = undefined;
    this.broker = {};
    this.#note("starts");
    const ended = (async () => {
      this.broker = await Broker.start(config, process.host, this.#hooks());
      this.broker.ready.then(() => {
        this.nodeId = this.broker.nodeId;
        this.servedFrom = this.machine.drive;
        ready.resolve();
      });
      await this.broker.stopped;
    })().catch((error) => this.failure = error);
    const ready = Promise.withResolvers();
    ended.then(() => {
      process.kill();
      this.broker = undefined;
      this.#note(`has exited${this.failure ? `: ${this.failure.message}` : ""}`);
      if (this.failure) this.onFailure(this.failure);
      ready.resolve(this.failure);
    });
    this.exited = ended.then(() => {});
    return await ready.promise;
  }

  async stop() {
    this.#note("is asked to stop");
    this.broker.stop();
    await this.exited;
  }

  kill() {
    this.#note("is killed");
    this.process.kill();
    this.broker = undefined;
  }

  cutPower() {
    this.#note("loses power");
    this.machine.cutPower();
    this.broker = undefined;
  }

  connect() {
    return Client.connect(this.site.clientHost, { host: this.machine.ip, port: KAFKA_PORT });
  }

  async http(path, init?) {
    const response = await this.machine.listeners.get(HTTP_PORT).respond(new Request(`http://box${path}`, init));
    return { status: response.status, body: response.status === 204 ? undefined : await response.json() };
  }

  #hooks() {
    const { site } = this;
    return {
      createCipher: site.createCipher,
      onSend: (link, method, body) => site.sendListeners?.forEach((listener) => listener(this, link, method, body)),
      onRaftStart: (raft) => {
        this.raft = raft;
        this.directoryId = raft.self;
        site.onRaftStart?.(this);
      },
    };
  }

  #note(text) {
    this.site.world.note(`${this.name} ${text}`);
  }
}
