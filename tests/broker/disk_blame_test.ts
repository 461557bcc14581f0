/** Only an I/O error takes a directory offline. An exception of our own fails what it was thrown in. */
import assert from "node:assert/strict";
import { errnoOf } from "../../host/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { isIoError, isShortage } from "../../storage/context.ts";
import { errnoError } from "../sim/drive.ts";
import { simulateBroker } from "../support/simulated_broker.ts";

const OUR_OWN = [
  new TypeError("undefined is not a function"),
  new Error("an invariant is broken"),
  Object.assign(new RangeError("position is out of range"), { code: "ERR_OUT_OF_RANGE" }),
];

async function shop() {
  const sim = await simulateBroker({ settings: { "log.retention.check.interval.ms": 1000 } });
  sim.world.expectsBugs = true;
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["tea"]);
  const { log } = sim.broker.services.replicas.all().find(({ name }) => name === "orders-0");
  return Object.assign(sim, { log });
}

function failOnce(object, method, error) {
  object[method] = () => {
    delete object[method];
    throw error;
  };
}

Deno.test("an exception in a read fails that request, and leaves the disk online", async () => {
  using sim = await shop();
  for (const error of OUR_OWN) {
    failOnce(sim.log.segments[0].file, "slice", error);
    assert.equal((await sim.client.fetch("orders", 0)).errorCode, ErrorCode.KafkaStorageError);
    assert.deepEqual(await sim.client.readAll("orders"), ["tea"]);
  }
  assert.equal(sim.logged(/because of a bug/).length, OUR_OWN.length);
});

Deno.test("an exception in a chore is logged, and leaves the disk online", async () => {
  using sim = await shop();
  failOnce(sim.log, "enforceRetention", OUR_OWN[0]);
  await sim.world.until("the chore", () => sim.logged(/because of a bug.*TypeError/).length > 0);
  await sim.client.produce("orders", ["milk"]);
  assert.deepEqual(await sim.client.readAll("orders"), ["tea", "milk"]);
});

Deno.test("an I/O error in a read takes the disk offline", async () => {
  using sim = await shop();
  failOnce(sim.log.segments[0].file, "slice", errnoError("EIO", "read"));
  sim.client.fetch("orders", 0).catch(() => {});
  await assert.rejects(sim.broker.stopped, /The data directory \/data failed: EIO/);
});

Deno.test("so does any exception in the middle of a rewrite", async () => {
  using sim = await shop();
  failOnce(sim.log.segments[0], "truncate", OUR_OWN[0]);
  await sim.client.produce("orders", ["milk"]);
  await assert.rejects(sim.log.truncateTo(1), TypeError);
  await assert.rejects(sim.broker.stopped, /The data directory \/data failed: rewriting/);
});

Deno.test("errors to which Deno gives no code are still known for the system's", () => {
  assert.throws(() => Deno.openSync("/no/such/file"), ({ message }) => errnoOf(new Error(message)) === "E2");
  assert(isIoError(new Error("Structure needs cleaning (os error 117): open '/data/x'")));
  assert(isShortage(new Error("Disk quota exceeded (os error 122)")));
  assert(!isShortage(new Error("rewriting /data/x failed: Disk quota exceeded (os error 122)")));
});

Deno.test("a failed clean-up after another failure is judged by both", () => {
  const [broken, full] = ["EIO", "ENOSPC"].map((code) => Object.assign(new Error(code), { code }));
  const bug = new TypeError("a bug");
  assert(isIoError(new SuppressedError(broken, bug)));
  assert(!isIoError(new SuppressedError(bug, bug)));
  assert(isShortage(new SuppressedError(full, bug)));
  assert(!isShortage(new SuppressedError(full, broken)));
});
