import assert from "node:assert/strict";
import { toWire } from "../../../protocol/acl.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { logIn, setPassword } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

export const ADMIN_PASSWORD = "the admin's hunter2";

export function aclOf(name, operation, resourceType, resourceName = "kafka-cluster", rest = {}) {
  const acl = { principal: `User:${name}`, host: "*", patternType: "literal", permission: "allow", ...rest };
  const wire = toWire({ ...acl, operation, resourceType, resourceName });
  return { ...wire, resourcePatternType: wire.patternType };
}

/** A simulated broker with authentication on and the topic `orders`. Its `client` is the admin. */
export async function securedBroker(settings = {}) {
  const sim = await simulateBroker({ settings: { "admin.password": ADMIN_PASSWORD, ...settings } });
  await logIn(sim.client, "admin", ADMIN_PASSWORD);
  await sim.client.createTopic("orders");
  sim.grant = async (...creations) => {
    for (const { errorMessage } of (await sim.client.call(createAclsApi, { creations })).results) {
      assert.equal(errorMessage, null);
    }
  };
  /** Makes a user whose password is its name, and logs in as it. */
  sim.user = async (name) => {
    await setPassword(sim.client, name, name);
    return await logIn(await sim.connect(), name, name);
  };
  sim.http = (path, init = {}, from?) =>
    sim.machine.listeners.get(8082).respond(new Request(new URL(path, "http://localhost:8082"), init), from);
  return sim;
}
