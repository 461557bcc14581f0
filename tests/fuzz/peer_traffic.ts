/** Work that makes the nodes of a site call each other. */
import { callNode } from "../../broker/cluster/call_node.ts";
import { askReaders, findGroup, listGroups } from "../../broker/access/groups.ts";
import { repairSourceFor } from "../../broker/repair/repair_source.ts";
import { askEveryNode } from "../../broker/status/vitals.ts";
import { isLeadershipUnconfirmed } from "../../broker/partitions/leader_check.ts";
import { abortForRoom, askIfOwed } from "../../broker/coordinators/transactions/messages.ts";
import { findCoordinatorApi } from "../../protocol/messages/find_coordinator.ts";
import { batchOf } from "../support/records.ts";
import { TransactionalRequests } from "../support/transactions.ts";

const ordersOf = (site) => ({ topicId: site.image.topics.get("orders").id, index: 0 });

/** The transaction has a partition at every node, so that its coordinator must talk to others. */
export async function setScene(site) {
  await site.createTopic("orders", { partitions: 3 });
  const transaction = new TransactionalRequests("till");
  const atAnyNode = (request) =>
    site.world.until("a step of the transaction", async () => {
      for (const box of site.boxes) {
        using client = await box.connect();
        await client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3);
        const response = await request(client);
        if (!response.errorCode) return response;
      }
    });
  transaction.adopt(await atAnyNode(transaction.init()));
  for (const index of [0, 1, 2]) await atAnyNode(transaction.produce("orders", ["sold"], index));
  await atAnyNode(transaction.end(true));
  await site.sleep(500);
}

/** Each may be run at any box, again and again, and fails only with a `KafkaError`. */
export const ERRANDS = [
  async function writeAndRead({ services: { router } }, site) {
    const bytes = batchOf(["routed"], { producerId: 7, producerEpoch: 0, baseSequence: 0 });
    await router.write({ ...ordersOf(site), bytes });
    await router.read({ ...ordersOf(site), offset: 0, maxBytes: 1000, leaderEpoch: 0 });
    await router.listOffsets({ partitions: [{ ...ordersOf(site), offset: 0 }], maxWaitMs: 10, timestamp: 0 });
  },
  async function administer({ name, services: { metadata } }) {
    await metadata.describeQuorum();
    await metadata.submit({ kind: "allocateProducerIds", count: 10 });
    const changes = { "retention.bytes": "1000000" };
    await metadata.submit({ kind: "alterOverrides", target: { topic: "orders" }, changes, replace: false });
    const verifier = { salt: "AA==", iterations: 4096, storedKey: "AA==", serverKey: "AA==" };
    await metadata.submit({ kind: "alterUser", name, set: { "SCRAM-SHA-256": verifier }, remove: [] });
    const resource = { resourceType: "topic", resourceName: "orders", patternType: "literal" };
    const acl = { ...resource, principal: `User:${name}`, host: "*", operation: "Read", permission: "allow" };
    await metadata.submit({ kind: "createAcls", acls: [acl] });
    const topic = { name: "brief", partitionCount: 1, replicationFactor: null, overrides: {} };
    const records = await metadata.submit({ kind: "createTopic", ...topic });
    await metadata.submit({ kind: "deleteTopic", topicId: records.find(({ kind }) => kind === "topic").topic.id });
  },
  async function readInGroup({ services }, site) {
    const reader = { group: "billing", name: "script" };
    const position = { ...ordersOf(site), offset: 1 };
    const instance = { format: "json", startsAt: "earliest", commitsItself: true, commitsNextOffset: false };
    await askReaders(services, "create", reader, { ...instance, creationId: "first", timeoutMs: 1000 });
    await askReaders(services, "choose", reader, { assigned: [ordersOf(site)], seeks: { somewhere: 1 } });
    await askReaders(services, "use", reader, { readId: "first" });
    await askReaders(services, "seek", reader, [position]);
    await askReaders(services, "look", reader, [ordersOf(site)], { mayShare: true });
    await askReaders(services, "take", reader, [{ ...position, seen: 1 }], 1000, { readId: "first" });
    await askReaders(services, "finishRead", reader, "first");
    await askReaders(services, "giveBack", reader, [{ ...position, seen: 1 }]);
    await askReaders(services, "commit", reader, [{ ...position, metadata: "", resetNumber: 0 }], "forward");
    await findGroup(services, "billing");
    await listGroups(services, ["hidden"]);
    await askReaders(services, "dismiss", reader);
  },
  async function askAround(box, site) {
    const { services } = box;
    const partition = box.partition("orders");
    await askEveryNode(services);
    await isLeadershipUnconfirmed(services, partition);
    await repairSourceFor(services, partition, false)({ offset: 0, endOffset: 1 });
    const { leader } = site.state("__transaction_state");
    await callNode(services, leader, askIfOwed, { ...ordersOf(site), shard: 0, producerId: 7 });
    await callNode(services, leader, abortForRoom, { ...ordersOf(site), shard: 0, producerId: 7, producerEpoch: 0 });
  },
];
