import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { fetchCommitted, TransactionalRequests } from "../../support/transactions.ts";

/** A simulated broker with the topic `orders`, and both kinds of coordinator. */
export async function brokerWithOrders({ settings = {}, configs = {} } = {}) {
  const quick = {
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "connections.max.idle.ms": -1,
  };
  const sim = await simulateBroker({ settings: { ...quick, ...settings } });
  await sim.client.createTopic("orders", { partitions: 2, configs });
  for (const keyType of [0, 1]) await sim.client.call(findCoordinatorApi, { key: "any", keyType }, 3);

  /** The name of the error that a request meets. */
  sim.outcome = async (request) => ErrorCode[(await request(sim.client)).errorCode];
  sim.send = async (request) => {
    const response = await request(sim.client);
    assert.equal(ErrorCode[response.errorCode], "None", response.errorMessage ?? undefined);
    return response;
  };
  sim.producer = async (id = "till", options = {}) => {
    const requests = new TransactionalRequests(id, options);
    requests.adopt(await sim.send(requests.init()));
    return Object.assign(requests, {
      async write(values, index = 0) {
        if (!requests.isModern) await sim.send(requests.addPartition("orders", index));
        await sim.send(requests.produce("orders", values, index));
      },
      async finish(isCommit) {
        requests.adopt(await sim.send(requests.end(isCommit)));
        await sim.sleep(50);
      },
    });
  };
  sim.committed = async ({ from = 0, ...options } = {}) => {
    const values = [];
    for (let offset = from;;) {
      const { errorCode, records, nextOffset } = await fetchCommitted(sim.client, "orders", offset, options);
      assert.equal(errorCode, ErrorCode.None);
      if (nextOffset === offset) return values;
      values.push(...records.map(({ value }) => value));
      offset = nextOffset;
    }
  };
  return sim;
}
