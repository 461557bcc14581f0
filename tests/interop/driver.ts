import { Process } from "../../scripts/harness/processes.ts";

/** A running client program. `drivers/README.md` lists its calls. */
export class Driver {
  #process;
  #unreadPosition = 0;
  #lastCall = Promise.resolve();

  static async start(client, { bootstrapServers }) {
    return new Driver(new Process([...await client.command(), bootstrapServers]));
  }

  constructor(process) {
    this.#process = process;
  }

  /** Makes a call once the earlier ones have been answered. */
  call(call, args = {}) {
    const exchange = () => this.#exchange({ call, ...args });
    return this.#lastCall = this.#lastCall.then(exchange, exchange);
  }

  [Symbol.asyncDispose]() {
    return this.#process[Symbol.asyncDispose]();
  }

  async #exchange(request) {
    const process = this.#process;
    process.write(`${JSON.stringify(request)}\n`);
    const lineEnd = () => process.stdout.indexOf("\n", this.#unreadPosition) + 1;
    const end = await process.until(`the answer to ${request.call}`, lineEnd);
    const { result, error } = JSON.parse(process.stdout.slice(this.#unreadPosition, end));
    this.#unreadPosition = end;
    if (error) throw new Error(`${request.call} failed: ${error}`, { cause: process.stderr });
    return result;
  }
}

/** A member of a consumer group that polls in the background, as an application would. */
export class Member {
  assigned = [];
  /** Every partition that has been taken away since joining. */
  revoked = [];
  #records = [];
  #driver;
  #polling;
  #failure;

  static async start(client, broker) {
    return new Member(await Driver.start(client, broker));
  }

  constructor(driver) {
    this.#driver = driver;
  }

  join({ topic, group = topic, cooperative = false, instanceId = null, isolation = null }) {
    return this.#pollAfter("join", { topic, group, cooperative, instanceId, isolation });
  }

  /** Joins with `group.protocol=consumer`. Its partitions are then told by the `listCallbacks` call. */
  subscribe({ topic, group = topic, pattern = null, assignor = null, instanceId = null }) {
    return this.#pollAfter("subscribe", { topic, group, pattern, assignor, instanceId, isolation: null });
  }

  /** Makes a call between two polls. */
  call(call, args) {
    if (this.#failure) throw this.#failure;
    return this.#driver.call(call, args);
  }

  /** What it has received since it started, sorted by partition but otherwise in order of arrival. */
  get records() {
    return this.#records.toSorted((a, b) => a.partition - b.partition);
  }

  /** The values of `records`, as text. */
  get values() {
    return this.records.map(({ value }) => atob(value));
  }

  commit() {
    return this.#driver.call("commit");
  }

  leave() {
    this.#polling = false;
    return this.#driver.call("leave");
  }

  async [Symbol.asyncDispose]() {
    const failure = this.#failure;
    await this.#driver[Symbol.asyncDispose]();
    if (failure) throw failure;
  }

  async #pollAfter(call, args) {
    await this.#driver.call(call, args);
    this.#polling = true;
    this.#poll().catch((error) => this.#failure = error);
  }

  async #poll() {
    while (this.#polling) {
      const { records, assigned, revoked } = await this.#driver.call("poll");
      this.#records.push(...records);
      this.assigned = assigned.toSorted();
      this.revoked = revoked;
    }
  }
}
