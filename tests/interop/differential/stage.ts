/** What a story is given: one broker, one version of one API, and names that no other story uses. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { eventually } from "../broker.ts";
import { Line } from "./line.ts";
import { errorsIn, normalizer } from "./replies.ts";

/** Kafka answers these from its controller, before its broker has heard of the change. */
const CHANGES_METADATA = /^(Create|DeleteTopics|DeleteAcls|Alter|IncrementalAlter)/;

export class Stage {
  /** The replies to compare, by the name of their case. */
  cases = new Map();
  #normalize;
  #lines = new DisposableStack();

  constructor(private lane, public api, public version, public prefix) {
    this.#normalize = normalizer(prefix);
  }

  /** The connection of a user who has no permissions. */
  get stranger() {
    return this.lane.stranger;
  }

  name(suffix) {
    return this.prefix + suffix;
  }

  /** A request that Kafka must grant. A story's first is also sent by a user who has no permissions. */
  async good(label, request, options = {}) {
    if (!this.cases.values().some(({ isGood }) => isGood) && !options.line) {
      await this.odd(`${label}, without permission`, request, { ...options, line: this.lane.stranger });
    }
    return await this.odd(label, request, { ...options, isGood: true });
  }

  /** A request that is mistaken or unusual. `view` cuts the reply down to what does not depend on other stories. */
  async odd(label, request, { api = this.api, line, view = (reply) => reply, isGood = false } = {}) {
    const reply = await this.#send(api, request, api === this.api ? this.version : undefined, line);
    this.note(label, typeof reply === "object" ? view(reply) : reply, isGood);
    return reply;
  }

  /** Compares what an earlier request has done, as the newest version of another API shows it. */
  effect(label, api, request, view?) {
    return this.odd(label, request, { api, view });
  }

  note(label, outcome, isGood = false) {
    assert.ok(!this.cases.has(label), `Two cases are called "${label}"`);
    this.cases.set(label, { reply: this.#normalize(outcome), isGood });
  }

  /** A step that is not compared, and must succeed. */
  async must(api, request, version?, line?) {
    const reply = await this.#send(api, request, version, line);
    assert.ok(typeof reply === "object" && !errorsIn(reply).some(Boolean), `${api} gave ${JSON.stringify(reply)}`);
    this.#normalize(reply);
    return reply;
  }

  /** Repeats a request until its reply meets a condition. */
  until(api, request, isReady) {
    return eventually(async () => {
      const reply = await this.lane.line.call(api, request);
      assert.ok(isReady(reply), `${api} still gives ${JSON.stringify(reply)}`);
      return reply;
    });
  }

  /** A further connection, for a request that waits or one that logs in. */
  connect({ demandsLogin = false } = {}) {
    const { port, loginPort, oldest } = this.lane.broker;
    return this.#lines.use(new Line(demandsLogin ? loginPort : port, oldest));
  }

  async #send(api, request, version, line = this.lane.line) {
    const call = () => line.call(api, request, version);
    // Kafka checks such writes in groups, and one of an older version can change the error code of another's refusal.
    const isVerified = ["Produce", "TxnOffsetCommit"].includes(api) && request.transactionalId;
    const send = isVerified ? () => this.lane.broker.verifications.run(call) : call;
    let reply = await send();
    // Clients repeat a request until the last transaction's markers have been written.
    const isEarly = () => errorsIn(reply).includes(ErrorCode.ConcurrentTransactions);
    if (isEarly()) {
      await eventually(async () => {
        reply = await send();
        assert.ok(!isEarly(), `${api} still gives CONCURRENT_TRANSACTIONS`);
      });
    }
    if (CHANGES_METADATA.test(api) && errorsIn(reply).includes(0)) await this.lane.settle();
    return reply;
  }

  [Symbol.dispose]() {
    this.#lines.dispose();
  }
}
