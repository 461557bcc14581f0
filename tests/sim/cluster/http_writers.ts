/** Scripts that post records through any node. What they are told of each record must be true. */
import assert from "node:assert/strict";
import { HttpCode } from "../../../broker/http/errors.ts";
import { HttpCaller } from "./http_caller.ts";

export class HttpWriters extends HttpCaller {
  /** By value: the least and the most times that the record may be stored. */
  #expected = new Map();

  constructor(workload, topic) {
    super(workload.site);
    this.workload = workload;
    this.topic = topic;
    workload.writtenMs.set("HTTP", 0);
  }

  run() {
    return Promise.all([this.#write(), this.#write()]);
  }

  /** `stored` has the values of all the topic's partitions. */
  check(stored) {
    const copies = Map.groupBy(stored, (value) => value);
    for (const [value, [least, most]] of this.#expected) {
      const count = copies.get(value)?.length ?? 0;
      assert(least <= count && count <= most, `Record ${value} is stored ${count} times, not ${least} to ${most}`);
    }
  }

  async #write() {
    const { random, workload, topic } = this;
    while (await workload.mayWrite()) {
      const partition = random.integer(0, topic.partitions - 1);
      const values = Array.from({ length: random.pick([1, 1, 3]) }, () => this.#newValue());
      const reply = await this.retry(() =>
        this.request(`/topics/${topic.name}/records?partition=${partition}`, {
          method: "POST",
          type: values.length > 1 ? "application/x-ndjson" : "text/plain",
          body: values.join("\n"),
        })
      );
      if (reply) this.#takeNote(partition, values, reply);
      await this.world.sleep(random.between(0, random.pick([20, 1500, 1500])));
    }
  }

  #newValue() {
    const value = `"http ${this.#expected.size}"`;
    this.#expected.set(value, [0, 1]);
    return value;
  }

  #takeNote(partition, values, { status, body: { error_code, message, offset, stored = 0, unconfirmed = 0 } }) {
    const mayBeRepeated = [HttpCode.Unavailable, HttpCode.Unconfirmed].includes(error_code);
    assert(status === 200 ? stored === values.length : mayBeRepeated, `A script was told ${status}: ${message}`);
    for (const [i, value] of values.entries()) {
      this.#expected.set(value, [Number(i < stored), Number(i < stored + unconfirmed)]);
    }
    // Lines are stored as they arrive, so others' records may come between them.
    if (status === 200) this.workload.acknowledge(`${this.topic.name}-${partition}`, offset, [values[0]], "HTTP");
  }
}
