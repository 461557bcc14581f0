import { eventually } from "./broker.ts";
import { CLIENTS } from "./clients.ts";
import { Driver } from "./driver.ts";
import { interopTest } from "./toolchains.ts";

/** Registers one test for each client that has the features. Its `topic` is a name that no other test uses. */
export function forEachClient(broker, behaviour, features, scenario) {
  forEachOf(CLIENTS.filter((client) => features.every(client.has)), broker, behaviour, scenario);
}

/** Like `forEachClient`, for the given clients. */
export function forEachOf(clients, broker, behaviour, scenario) {
  for (const client of clients) {
    interopTest(`${client.name} ${behaviour}`, client.needs, async () => {
      await using driver = await Driver.start(client, broker);
      await scenario({ client, driver, topic: `${client.name}-${behaviour}`.replace(/[^a-z\d]+/g, "-") });
    });
  }
}

/** Waits until the topic is served too, which Kafka does a moment after it has answered. */
export async function createTopic(driver, topic, count = 1) {
  await driver.call("createTopic", { topic, count });
  await eventually(() => driver.call("findOffset", { topic, timestamp: -1 }));
}

export function produce(driver, topic, records, { codec = "none", acks = -1 } = {}) {
  return driver.call("produce", { topic, codec, acks, records });
}
