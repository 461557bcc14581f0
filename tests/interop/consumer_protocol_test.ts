import assert from "node:assert/strict";
import { AGAINST_KAFKA, assertNoErrorLogged, eventually, sharedBroker, startCluster } from "./broker.ts";
import { CONSUMER_PROTOCOL_CLIENTS } from "./clients.ts";
import { ConsumerGroup, tenuresOf } from "./consumer_group.ts";
import { Driver, Member } from "./driver.ts";
import { record } from "./records.ts";
import { createTopic, forEachOf, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";
import { runTool } from "./tools.ts";

/** Well inside the time that the drivers take to revoke, so that a member would hear of a premature handover. */
const properties = {
  "group.consumer.heartbeat.interval.ms": 200,
  ...AGAINST_KAFKA && { "group.consumer.min.heartbeat.interval.ms": 200 },
};
const broker = sharedBroker(properties);
const [java, librdkafka] = CONSUMER_PROTOCOL_CLIENTS;

const forEachClient = (behaviour, scenario) => forEachOf(CONSUMER_PROTOCOL_CLIENTS, broker, behaviour, scenario);
const partitionsOf = (topic, count) => Array.from({ length: count }, (_, partition) => `${topic}-${partition}`);

/** Sends the value to every partition, and waits until the members between them have it once from each. */
async function deliver(value, { driver, topic, partitions }, members) {
  await produce(driver, topic, partitions.map((_, partition) => record({ partition, value })));
  await eventually(() => {
    const received = members.flatMap((member) => member.records).filter((each) => atob(each.value) === value);
    assert.deepEqual(received.map(({ partition }) => `${topic}-${partition}`).sort(), partitions);
  }, 60_000);
  for (const member of members) await member.commit();
}

for (const assignor of ["uniform", "range"]) {
  forEachClient(`owns no partition twice under the ${assignor} assignor`, async ({ client, driver, topic }) => {
    const partitions = partitionsOf(topic, 6);
    await createTopic(driver, topic, partitions.length);
    await using group = new ConsumerGroup(broker, { topic, assignor });
    const everyone = [];
    const present = [];
    let rounds = 0;
    const settle = async () => {
      await group.share(present, partitions);
      await deliver(`round ${rounds++}`, { driver, topic, partitions }, present);
    };

    for (const step of ["join", "join", "join", "leave", "join", "leave", "leave"]) {
      if (step === "leave") await present.shift().leave();
      else {
        everyone.push(await group.add(client));
        present.push(everyone.at(-1));
      }
      await settle();
    }
    assert.equal(everyone.flatMap((member) => member.records).length, rounds * partitions.length);
    assert.deepEqual(await driver.call("describeGroup", { group: topic }), { state: "Stable", assignor, members: 1 });
  });
}

forEachClient("follows a regular expression as topics come and go", async ({ client, driver, topic }) => {
  const [early, late] = [`${topic}.1`, `${topic}.2`];
  for (const name of [early, `${topic}.other`]) await createTopic(driver, name, 2);
  await using group = new ConsumerGroup(broker, { group: topic, pattern: `${topic}\\.[0-9]+` });
  const members = [await group.add(client), await group.add(client)];
  await group.share(members, partitionsOf(early, 2));

  await createTopic(driver, late, 2);
  await group.share(members, [...partitionsOf(early, 2), ...partitionsOf(late, 2)]);
  await deliver("matched", { driver, topic: late, partitions: partitionsOf(late, 2) }, members);
  await driver.call("deleteTopic", { topic: early });
  await group.share(members, partitionsOf(late, 2));
});

forEachClient("gets its partitions back as a static member", async ({ client, driver, topic }) => {
  const partitions = partitionsOf(topic, 4);
  await createTopic(driver, topic, partitions.length);
  await using group = new ConsumerGroup(broker, { topic });
  const staying = await group.add(client, { instanceId: "till-1" });
  const leaving = await group.add(client, { instanceId: "till-2" });
  const shares = await group.share([staying, leaving], partitions);
  const undisturbed = await tenuresOf(staying);

  await using impostor = await Driver.start(client, broker);
  const subscription = { topic, group: topic, pattern: null, assignor: null, isolation: null };
  await impostor.call("subscribe", { ...subscription, instanceId: "till-2" });
  await eventually(() => assert.rejects(impostor.call("poll"), /UnreleasedInstanceId|still used by another member/));

  await leaving.leave();
  const returned = await group.add(client, { instanceId: "till-2" });
  assert.deepEqual(await group.share([staying, returned], partitions), shares);
  await deliver("after", { driver, topic, partitions }, [staying, returned]);
  assert.deepEqual(await tenuresOf(staying), undisturbed);
});

forEachClient("keeps its offsets when the empty group changes protocol", async ({ client, driver, topic }) => {
  await createTopic(driver, topic);
  for (const [round, enter] of ["join", "subscribe", "join"].entries()) {
    await using member = await Member.start(client, broker);
    await produce(driver, topic, [record({ value: `round ${round}` })]);
    await member[enter]({ topic });
    await eventually(() => assert.deepEqual(member.values, [`round ${round}`]));
    await member.commit();
    await member.leave();
  }
});

forEachOf([java], broker, "rolls to the consumer protocol and back", async ({ client, driver, topic }) => {
  const partitions = partitionsOf(topic, 4);
  await createTopic(driver, topic, partitions.length);
  await using group = new ConsumerGroup(broker, { topic });
  const everyone = [await group.add(client, { assignor: "CooperativeStickyAssignor" })];
  // The group's assignor is the broker's for as long as any member has the consumer protocol.
  const steps = [[null, "uniform"], ["RangeAssignor", "uniform"], ["RangeAssignor", "range"]];
  await group.share(everyone, partitions);
  for (const [round, [assignor, assignorOfGroup]] of steps.entries()) {
    await everyone.at(-2)?.leave();
    everyone.push(await group.add(client, { assignor }));
    await group.share(everyone.slice(-2), partitions);
    await deliver(`round ${round}`, { driver, topic, partitions }, everyone.slice(-2));
    const described = await driver.call("describeGroup", { group: topic });
    assert.deepEqual(described, { state: "Stable", assignor: assignorOfGroup, members: 2 });
  }
  assert.equal(everyone.flatMap((member) => member.records).length, steps.length * partitions.length);
});

forEachOf([java], broker, "is shown by kafka-consumer-groups", async ({ client, driver, topic }) => {
  const describe = async (args) =>
    (await runTool(`consumer-groups --describe --group shown ${args}`.trim(), broker)).split("\n").slice(1);
  const partitions = partitionsOf(topic, 1);
  await createTopic(driver, topic);
  await using group = new ConsumerGroup(broker, { topic, group: "shown" });
  await deliver("read", { driver, topic, partitions }, [await group.add(client)]);

  const member = String.raw`\S+ /127\.0\.0\.1 consumer-shown-1`;
  assert.match(`${await describe("")}`, new RegExp(`^shown ${topic} 0 1 1 0 ${member}$`));
  assert.match(`${await describe("--state")}`, /^shown \S+ \(1\) uniform Stable 1$/);
  assert.match(
    `${await describe("--members --verbose")}`,
    new RegExp(String.raw`^shown ${member} 1 (\d+) ${topic}:0 \1 ${topic}:0$`),
  );
  assert.match(await runTool("consumer-groups --list --type consumer", broker), /^shown Consumer$/m);
});

interopTest(
  "a group of both clients keeps its partitions and offsets across its coordinator's kill -9",
  [...java.needs, ...librdkafka.needs],
  async () => {
    const topic = "failover";
    const partitions = partitionsOf(topic, 6);
    await using cluster = await startCluster({ properties });
    await using driver = await Driver.start(java, cluster);
    await createTopic(driver, topic, partitions.length);
    await using group = new ConsumerGroup(cluster, { topic });
    const members = [await group.add(java), await group.add(librdkafka)];
    await group.share(members, partitions);
    await deliver("before", { driver, topic, partitions }, members);
    const undisturbed = await Promise.all(members.map(tenuresOf));

    const [, coordinatorId] = /\((\d)\)/.exec(
      await runTool(`consumer-groups --describe --group ${topic} --state`, cluster),
    );
    await cluster.nodes.find(({ nodeId }) => nodeId === Number(coordinatorId)).kill();
    await deliver("during", { driver, topic, partitions }, members);
    assert.deepEqual(await Promise.all(members.map(tenuresOf)), undisturbed);

    members.push(await group.add(java));
    await group.share(members, partitions);
    await deliver("after", { driver, topic, partitions }, members);
    assert.equal(members.flatMap((member) => member.records).length, 3 * partitions.length);
    assertNoErrorLogged(cluster);
  },
);
