import assert from "node:assert/strict";
import { eventually, sharedBroker } from "./broker.ts";
import { ALL_NEEDS, CLIENTS } from "./clients.ts";
import { Driver, Member } from "./driver.ts";
import { record } from "./records.ts";
import { createTopic, forEachClient, produce } from "./scenario.ts";
import { interopTest } from "./toolchains.ts";

const broker = sharedBroker();
const PARTITIONS = [0, 1, 2, 3];

/** Round n is one record for each partition, at offset n. */
function round(offset, partitions = PARTITIONS) {
  return partitions.map((partition) => ({ ...record({ partition, value: `round ${offset}` }), offset }));
}

/** Waits until the member has received exactly these records since it started, then commits. */
async function consume(member, ...rounds) {
  const expected = rounds.flat().toSorted((a, b) => a.partition - b.partition);
  await eventually(() => assert.deepEqual(member.records, expected));
  await member.commit();
}

function shareEvenly(members, partitions = PARTITIONS) {
  return eventually(() => {
    assert.deepEqual(members.flatMap((member) => member.assigned).toSorted(), partitions);
    for (const member of members) assert.equal(member.assigned.length, partitions.length / members.length);
  });
}

forEachClient(broker, "resumes from its committed offsets", ["groups"], async ({ client, driver, topic }) => {
  await using member = await Member.start(client, broker);
  await createTopic(driver, topic, PARTITIONS.length);
  await produce(driver, topic, [...round(0), ...round(1)]);
  await member.join({ topic });
  await consume(member, round(0), round(1));
  await member.leave();

  await produce(driver, topic, round(2));
  await member.join({ topic });
  await consume(member, round(0), round(1), round(2));
});

for (const protocol of ["eager", "cooperative"]) {
  const behaviour = `hands partitions over and back in ${protocol} rebalances`;
  forEachClient(broker, behaviour, ["groups", protocol], async ({ client, driver, topic }) => {
    const cooperative = protocol === "cooperative";
    await using first = await Member.start(client, broker);
    await using second = await Member.start(client, broker);
    await createTopic(driver, topic, PARTITIONS.length);
    await produce(driver, topic, round(0));
    await first.join({ topic, cooperative });
    await consume(first, round(0));

    await second.join({ topic, cooperative });
    await shareEvenly([first, second]);
    const [kept, handedOver] = [first.assigned, second.assigned];
    assert.deepEqual(first.revoked.toSorted(), cooperative ? handedOver : PARTITIONS);
    await produce(driver, topic, round(1));
    await consume(first, round(0), round(1, kept));
    await consume(second, round(1, handedOver));

    await second.leave();
    await shareEvenly([first]);
    await produce(driver, topic, round(2));
    await consume(first, round(0), round(1, kept), round(2));
  });
}

forEachClient(broker, "restarts a static member without a rebalance", ["static"], async ({ client, driver, topic }) => {
  await using leader = await Member.start(client, broker);
  await using restarted = await Member.start(client, broker);
  await createTopic(driver, topic, PARTITIONS.length);
  await leader.join({ topic, instanceId: "till-1" });
  await shareEvenly([leader]);
  {
    await using killed = await Member.start(client, broker);
    await killed.join({ topic, instanceId: "till-2" });
    await shareEvenly([leader, killed]);
    await produce(driver, topic, round(0));
    await consume(killed, round(0, killed.assigned));
  }

  const revokedBefore = leader.revoked;
  await restarted.join({ topic, instanceId: "till-2" });
  await shareEvenly([leader, restarted]);
  await produce(driver, topic, round(1));
  await consume(restarted, round(1, restarted.assigned));
  await consume(leader, round(0, leader.assigned), round(1, leader.assigned));
  assert.deepEqual(leader.revoked, revokedBefore);
});

interopTest("one group holds a member from every client", ALL_NEEDS, async () => {
  const topic = "mixed";
  const clients = CLIENTS.filter((client) => client.has("groups"));
  const partitions = [...clients.keys()];
  await using driver = await Driver.start(clients[0], broker);
  await createTopic(driver, topic, partitions.length);

  await using cleanup = new AsyncDisposableStack();
  const members = [];
  for (const client of clients) {
    members.push(cleanup.use(await Member.start(client, broker)));
    await members.at(-1).join({ topic });
  }
  await shareEvenly(members, partitions);
  await produce(driver, topic, round(0, partitions));
  for (const member of members) await consume(member, round(0, member.assigned));
});
