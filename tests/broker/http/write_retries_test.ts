import assert from "node:assert/strict";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { brokerWith, httpOf } from "./support.ts";

const PATH = "/topics/orders/records";

for (const type of ["CreateTime", "LogAppendTime"]) {
  Deno.test(`a write at the leader waits out a shortage of replicas, or names it (${type})`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders", { configs: { "min.insync.replicas": 3, "message.timestamp.type": type } });
    const http = httpOf(site.leader("orders").machine);
    await http.post(PATH, "1");
    const [follower] = site.followers("orders");
    await follower.stop();
    await site.sleep(1000);
    await http.refuses(50301, /Fewer than 3 replicas/, "POST", PATH, "2");
    const [{ offset }] = await Promise.all([http.post(PATH, "3"), follower.start()]);
    assert.equal(offset, 1);
    assert.deepEqual(await site.readAll("orders"), ["1", "3"]);
  });

  Deno.test(`a write at the leader is stored once though leadership moves (${type})`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders", { configs: { "message.timestamp.type": type } });
    const leader = site.leader("orders");
    const http = httpOf(leader.machine);
    await http.post(PATH, "1");
    site.lan.isolate(leader.machine, site.followers("orders").map(({ machine }) => machine));
    const written = http.post(PATH, "2");
    await site.world.until("a new leader", () => site.followers("orders").includes(leader));
    site.lan.heal();
    assert.equal((await written).offset, 1);
    assert.deepEqual(await site.readAll("orders"), ["1", "2"]);
  });
}

Deno.test("the first write after an unclean election succeeds", async () => {
  using site = await Site.form(3);
  const configs = { "min.insync.replicas": 1, "unclean.leader.election.enable": true };
  await site.createTopic("orders", { replicationFactor: 2, configs });
  const [leader, [follower]] = [site.leader("orders"), site.followers("orders")];
  const http = httpOf(site.boxes.find((box) => box !== leader && box !== follower).machine);
  await http.post(PATH, "1");
  await follower.stop();
  await http.post(PATH, "2");
  leader.cutPower();
  await follower.start();
  await site.world.until("the election", () => site.leader("orders") === follower);
  await http.post(PATH, "3");
  assert.deepEqual(await site.readAll("orders"), ["1", "3"]);
});

Deno.test("a write that the disk refuses is not tried again", async () => {
  using sim = await brokerWith([[]]);
  let attempts = 0;
  sim.broker.services.replicas.partition("orders", 0).produce = () => {
    attempts++;
    throw new KafkaError(ErrorCode.KafkaStorageError, "The disk is full");
  };
  await sim.http.refuses(50301, /The disk is full/, "POST", PATH, "1");
  assert.equal(attempts, 1);
});
