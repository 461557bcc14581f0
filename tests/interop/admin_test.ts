import assert from "node:assert/strict";
import { eventually, sharedBroker } from "./broker.ts";
import { Member } from "./driver.ts";
import { record } from "./records.ts";
import { createTopic, forEachClient, produce } from "./scenario.ts";

const broker = sharedBroker();

// Kafka answers a change before its metadata shows it, and some clients cache metadata.
const settlesOn = (expected, ask) => eventually(async () => assert.deepEqual(await ask(), expected));

forEachClient(
  broker,
  "creates, configures, grows and deletes a topic",
  ["configs"],
  async ({ client, driver, topic }) => {
    const isListed = async () => (await driver.call("listTopics")).includes(topic);
    const leaders = () => driver.call("listLeaders", { topic });
    const sizeLimit = () => driver.call("getConfig", { topic, name: "max.message.bytes" });
    assert.deepEqual(await driver.call("listBrokers"), [broker.bootstrapServers]);

    await createTopic(driver, topic, 2);
    await settlesOn(true, isListed);
    assert.deepEqual(await leaders(), [1, 1]);
    await assert.rejects(driver.call("createTopic", { topic, count: 1 }), /already exists/);

    assert.equal(await sizeLimit(), "1048588");
    await driver.call("setConfig", { topic, name: "max.message.bytes", value: "1000" });
    await settlesOn("1000", sizeLimit);
    await assert.rejects(produce(driver, topic, [record({ value: "x".repeat(1000) })]), /too.?large/i);

    if (client.has("growTopic")) {
      await driver.call("growTopic", { topic, count: 3 });
      await settlesOn([1, 1, 1], leaders);
      assert.deepEqual(await produce(driver, topic, [record({ partition: 2, value: "new" })]), [0]);
    }

    await driver.call("deleteTopic", { topic });
    await settlesOn(false, isListed);
  },
);

forEachClient(broker, "inspects and deletes a group", ["groups", "groupAdmin"], async ({ client, driver, topic }) => {
  const group = topic;
  const isListed = async () => (await driver.call("listGroups")).includes(group);
  await using member = await Member.start(client, broker);
  await createTopic(driver, topic);
  await produce(driver, topic, [record({ value: "one" }), record({ value: "two" })]);
  await member.join({ topic, group });
  await settlesOn(2, () => member.records.length);
  await member.commit();

  assert.equal(await isListed(), true);
  assert.deepEqual(await driver.call("describeGroup", { group }), { state: "Stable", assignor: "range", members: 1 });
  assert.equal(await driver.call("fetchCommitted", { group, topic }), 2);

  if (!client.has("deleteGroup")) return;
  await assert.rejects(driver.call("deleteGroup", { group }), /no[tn].?empty/i);
  await member.leave();
  assert.deepEqual(await driver.call("describeGroup", { group }), { state: "Empty", assignor: "", members: 0 });
  await driver.call("deleteGroup", { group });
  assert.equal(await isListed(), false);
});
