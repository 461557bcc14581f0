/**
 * An idempotent producer that reacts to errors as librdkafka does. It keeps five batches in flight, and takes a success
 * to mean that all earlier batches are stored too. On a sequence error behind another error, it concludes that none of
 * its batches is stored, and sends them all again under a new epoch, where the broker cannot know them for repeats.
 */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { batchOf } from "../../support/records.ts";
import { Caller, expectSuccess, isRetriable } from "./caller.ts";

const MAX_IN_FLIGHT = 5;

export class LibrdkafkaProducer extends Caller {
  #producerId;
  #epoch;
  /** Records are numbered through all epochs. A sequence is a record's number less that of its epoch's first. */
  #nextNumber;
  #epochBase;
  /** The batches that are yet to be acknowledged, in order. */
  #queue = [];
  /** After any error, nothing is sent until all that is in flight has been answered. */
  #mustDrain = false;
  #mustBumpEpoch = false;
  #sequenceError;
  #leader;

  constructor(workload, topic, partition) {
    super(workload.site);
    this.workload = workload;
    this.topic = topic;
    this.partition = partition;
    this.timeoutMs = this.random.pick([1000, 5000]);
    workload.writtenMs.set("librdkafka", 0);
  }

  /** The program is restarted now and then, since a partition knows least about a producer's first batches. */
  async run() {
    while (await this.workload.mayWrite()) {
      this.#producerId = await this.workload.newProducerId();
      this.#epoch = this.#nextNumber = this.#epochBase = 0;
      const endMs = this.world.nowMs + this.random.between(0, 20_000);
      const hasMore = async () => await this.workload.mayWrite() && this.world.nowMs < endMs;
      do await this.retry(() => this.#sendUntilError(hasMore)); while (this.#queue.length > 0);
    }
    this.#leader?.client.close();
  }

  /** It never gives up a batch, and a new epoch would also double whatever it had in flight to other partitions. */
  check() {
    assert(!this.#sequenceError, `librdkafka had to raise its epoch: ${this.#sequenceError}`);
  }

  async #sendUntilError(hasMore) {
    const client = await this.#connect();
    const inFlight = [];
    this.#mustDrain = false;
    for (const batch of this.#queue.slice()) inFlight.push(this.#send(client, batch));
    while (!this.#mustDrain && await hasMore()) {
      if (inFlight.length === MAX_IN_FLIGHT) await inFlight.shift();
      if (this.#mustDrain) break;
      inFlight.push(this.#send(client, this.#newBatch()));
      await this.world.sleep(this.random.between(0, this.random.pick([1, 50, 1000])));
    }
    await Promise.all(inFlight);
    if (this.#mustDrain) await this.world.sleep(this.random.between(80, 120));
    if (!this.#mustBumpEpoch) return;
    this.#mustBumpEpoch = false;
    this.#epoch++;
    this.#epochBase = this.#queue[0]?.first ?? this.#nextNumber;
  }

  /** A connection outlasts errors, for as long as the metadata names the same leader. */
  async #connect() {
    const address = await this.leaderOf(this.topic, this.partition);
    if (this.#leader?.host !== address.host) {
      this.#leader?.client.close();
      this.#leader = undefined;
      this.#leader = { host: address.host, client: await this.connect(address) };
    }
    return this.#leader.client;
  }

  #newBatch() {
    const first = this.#nextNumber;
    const values = Array.from(
      { length: this.random.integer(1, 3) },
      () => `${this.#producerId}:${this.#nextNumber++}:`,
    );
    this.#queue.push({ first, values });
    return this.#queue.at(-1);
  }

  async #send(client, batch) {
    const { topic, partition, timeoutMs } = this;
    const bytes = batchOf(batch.values, {
      producerId: this.#producerId,
      producerEpoch: this.#epoch,
      baseSequence: batch.first - this.#epochBase,
    });
    using _timer = this.world.scheduler.after(timeoutMs + 2000, () => client.close());
    try {
      this.#react(batch, await client.produce(topic, bytes, { partition, timeoutMs }));
    } catch (error) {
      if (!isRetriable(error)) throw error;
      this.#mustDrain = true;
      if (error instanceof ConnectionClosed) this.#leader = void client.close();
    }
  }

  #react(batch, response) {
    if (response.errorCode === ErrorCode.OutOfOrderSequenceNumber) {
      assert(batch !== this.#queue[0], `librdkafka has met a fatal error: ${response.errorMessage}`);
      this.#sequenceError ??= `${response.errorMessage}, at ${Math.round(this.world.nowMs)} ms`;
      this.#mustDrain = this.#mustBumpEpoch = true;
      return;
    }
    expectSuccess(response);
    this.#queue.splice(0, this.#queue.indexOf(batch) + 1);
    this.workload.acknowledge(`${this.topic}-${this.partition}`, response.baseOffset, batch.values, "librdkafka");
  }
}
