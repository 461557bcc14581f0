/** Scripts that post with an `Idempotency-Key`, and repeat through any node. Each request is stored once, with one reply. */
import assert from "node:assert/strict";
import { HttpCode } from "../../../broker/http/errors.ts";
import { Retry } from "./caller.ts";
import { HttpCaller } from "./http_caller.ts";

const WRITER = "keyed HTTP";

export class KeyedWriters extends HttpCaller {
  #valueCount = 0;
  /** Those that have had their last word: 200, or 422. */
  #answered = [];

  constructor(workload, topic) {
    super(workload.site);
    this.workload = workload;
    this.topic = topic;
    workload.writtenMs.set(WRITER, 0);
  }

  run() {
    return Promise.all([this.#write(), this.#write()]);
  }

  /** `stored` has the values of all the topic's partitions. */
  check(stored) {
    const copies = Map.groupBy(stored, (value) => value);
    for (const { values, reply } of this.#answered) {
      for (const value of values) {
        const count = copies.get(value)?.length ?? 0;
        assert.equal(
          count,
          Number(reply.status === 200),
          `Record ${value} got ${reply.status}, and has ${count} copies`,
        );
      }
    }
  }

  async #write() {
    const { random } = this;
    while (await this.workload.mayWrite()) {
      const key = `sale-${this.#valueCount}`;
      const rivals = Array.from({ length: random.pick([1, 1, 1, 2]) }, () => this.#newRequest(key));
      const attempts = rivals.flatMap((request) => random.chance(0.3) ? [request, request] : [request]);
      await Promise.all(attempts.map((request) => this.#send(request)));
      const storedCount = rivals.filter(({ reply }) => reply.status === 200).length;
      assert.equal(storedCount, 1, `${storedCount} different requests were stored under the key ${key}`);
      this.#answered.push(...rivals);
      await this.world.sleep(random.between(0, random.pick([20, 1500, 1500])));
      await this.#send(random.pick(this.#answered));
    }
  }

  #newRequest(key) {
    const { random, topic: { name, partitions } } = this;
    const values = Array.from({ length: random.pick([1, 3]) }, () => `"keyed ${this.#valueCount++}"`);
    if (random.chance(0.3)) {
      const records = values.map((value) => ({
        value: JSON.parse(value),
        partition: random.integer(0, partitions - 1),
      }));
      return {
        key,
        values,
        path: `/topics/${name}`,
        type: "application/json",
        body: () => JSON.stringify({ records }),
      };
    }
    const query = random.pick(["", `?partition=${random.integer(0, partitions - 1)}`]);
    const path = `/topics/${name}/records${query}`;
    if (values.length === 1) return { key, values, path, type: "text/plain", body: () => values[0] };
    return { key, values, path, type: "application/x-ndjson", body: () => this.#inChunks(values) };
  }

  /** Each attempt is cut into other batches. */
  #inChunks(values) {
    const { random } = this;
    const lines = values.map((value) => `${value}\n`);
    const pull = (stream) =>
      lines.length > 0
        ? stream.enqueue(new TextEncoder().encode(lines.splice(0, random.integer(1, 3)).join("")))
        : stream.close();
    return new ReadableStream({ pull });
  }

  async #send(request) {
    const { key, path, type, body, values } = request;
    const reply = await this.retry(async () => {
      const reply = await this.request(path, {
        method: "POST",
        type,
        body: body(),
        headers: { "idempotency-key": key },
      });
      if (!reply || reply.status === 503) throw new Retry();
      return reply;
    });
    const { status, body: { error_code, message, offsets } } = reply;
    assert(status === 200 || error_code === HttpCode.KeyReused, `A script was told ${status}: ${message}`);
    const first = request.reply ??= reply;
    assert.equal(status, first.status, `A repeat of ${key} got ${status}, and not ${first.status}`);
    if (status !== 200) return;
    assert.deepEqual(reply.body, first.body, `A repeat of ${key} got another reply: ${JSON.stringify([first, reply])}`);
    for (const [i, { partition, offset }] of (offsets ?? [reply.body]).entries()) {
      this.workload.acknowledge(`${this.topic.name}-${partition}`, offset, [values[i]], WRITER);
    }
  }
}
