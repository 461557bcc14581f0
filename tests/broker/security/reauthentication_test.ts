import assert from "node:assert/strict";
import { BrokerConnection } from "../../../protocol/client/broker_connection.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { saslAuthenticateApi } from "../../../protocol/messages/sasl_authenticate.ts";
import { saslHandshakeApi } from "../../../protocol/messages/sasl_handshake.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { batchOf, textOf, utf8 } from "../../support/records.ts";
import { basic, logIn, setPassword, tryLogIn } from "../../support/sasl.ts";
import { load, refusal } from "../config/support.ts";
import { ADMIN_PASSWORD, securedBroker } from "./support.ts";

const LIFETIME_MS = 10_000;
const limitedBroker = () => securedBroker({ "connections.max.reauth.ms": LIFETIME_MS });
const newAdmin = async (sim, options?) => await logIn(await sim.connect(), "admin", ADMIN_PASSWORD, options);

Deno.test("a client is told its session's lifetime, and is cut off at its first request after that", async () => {
  using sim = await limitedBroker();
  const client = await sim.connect();
  await client.call(saslHandshakeApi, { mechanism: "PLAIN" });
  const response = await client.call(saslAuthenticateApi, { authBytes: utf8(`\0admin\0${ADMIN_PASSWORD}`) });
  assert.equal(response.sessionLifetimeMs, LIFETIME_MS);
  const clients = [client, await newAdmin(sim, { version: 0 })];
  await sim.sleep(LIFETIME_MS - 1000);
  for (const client of clients) await client.produce("orders", ["in time"]);
  await sim.sleep(1001);
  // A login that is only begun gains no time.
  await client.call(saslHandshakeApi, { mechanism: "PLAIN" });
  for (const client of clients) await assert.rejects(client.produce("orders", ["late"]), ConnectionClosed);
  assert.deepEqual(await (await newAdmin(sim)).readAll("orders"), ["in time", "in time"]);
  assert.equal(sim.logged(/did not log in again within connections.max.reauth.ms/).length, 2);
});

for (const mechanism of ["PLAIN", "SCRAM-SHA-512"]) {
  Deno.test(`${mechanism} renews a session before or after its end, with the present password only`, async () => {
    using sim = await limitedBroker();
    const client = await newAdmin(sim, { mechanism });
    for (const pauseMs of [0.9 * LIFETIME_MS, 0.9 * LIFETIME_MS, 3 * LIFETIME_MS]) {
      await sim.sleep(pauseMs);
      await logIn(client, "admin", ADMIN_PASSWORD, { mechanism });
      assert.equal((await client.produce("orders", ["x"])).errorCode, ErrorCode.None);
    }
    await setPassword(client, "admin", "changed");
    const refused = await tryLogIn(client, "admin", ADMIN_PASSWORD, { mechanism });
    assert.equal(refused.errorCode, ErrorCode.SaslAuthenticationFailed);
    await assert.rejects(client.describeTopic("orders"), ConnectionClosed);
  });
}

Deno.test("a connection can change neither its user nor its mechanism", async () => {
  using sim = await limitedBroker();
  const [till, admin] = [await sim.user("till"), await newAdmin(sim)];
  assert.match((await tryLogIn(till, "admin", ADMIN_PASSWORD)).errorMessage, /cannot change its user/);
  assert.deepEqual(await tryLogIn(admin, "admin", ADMIN_PASSWORD, { mechanism: "SCRAM-SHA-256" }), {
    errorCode: ErrorCode.UnsupportedSaslMechanism,
    mechanisms: ["PLAIN"],
  });
  for (const client of [till, admin]) await assert.rejects(client.describeTopic("orders"), ConnectionClosed);
});

Deno.test("our own client keeps one connection through many lifetimes, and its calls in order", async () => {
  using sim = await limitedBroker();
  const { topicId } = await sim.client.describeTopic("orders");
  const credentials = { mechanism: "SCRAM-SHA-512", name: "admin", password: ADMIN_PASSWORD };
  const address = { host: sim.machine.ip, port: 9092 };
  using connection = await BrokerConnection.open(sim.clientHost, address, {
    clientId: "test",
    credentials,
    settingNames: {},
  });
  const sent = [];
  const write = (acks) => {
    sent.push(`${sent.length}`);
    const topicData = [{ topicId, partitionData: [{ index: 0, records: batchOf(sent.slice(-1)) }] }];
    return connection[acks === 0 ? "send" : "call"](produceApi, { acks, timeoutMs: 1000, topicData });
  };
  for (const pauseMs of [3000, 3000, 6000, 9999, 40_000, 6000]) {
    await sim.sleep(pauseMs);
    await Promise.all([0, -1, 0, -1].map(write));
  }
  const admin = await newAdmin(sim);
  assert.deepEqual(await admin.readAll("orders"), sent);

  await setPassword(admin, "admin", "changed");
  await sim.sleep(LIFETIME_MS);
  await assert.rejects(write(-1), { code: ErrorCode.SaslAuthenticationFailed });
  assert(connection.isClosed);
});

Deno.test("an HTTP stream outlasts the lifetime only while its password is the user's", async () => {
  using sim = await limitedBroker();
  const headers = { ...basic("admin", ADMIN_PASSWORD), accept: "text/event-stream" };
  const events = (await sim.http("/topics/orders/records", { headers })).body.getReader();
  const nextEvent = async () => {
    for (let text; (text = textOf((await events.read()).value));) if (text.includes("data:")) return text;
  };
  await sim.sleep(2 * LIFETIME_MS);
  const admin = await newAdmin(sim);
  await admin.produce("orders", ["before"]);
  assert.match(await nextEvent(), /before/);
  await setPassword(admin, "admin", "changed");
  await admin.produce("orders", ["after"]);
  assert.match(await nextEvent(), /^event: error/);
});

Deno.test("a listener can have a lifetime of its own, but a mechanism cannot", async () => {
  const text = "listeners=SASL_PLAINTEXT://:9092,LAN://:9093\nlistener.security.protocol.map=LAN:SASL_PLAINTEXT\n" +
    "connections.max.reauth.ms=5000\n";
  const { config, notices } = await load(`${text}listener.name.lan.connections.max.reauth.ms=7000`);
  assert.deepEqual(config.listeners.map((listener) => listener.sessionLifetimeMs), [5000, 7000]);
  assert.doesNotMatch(notices.join(), /reauth/);
  assert.match(await refusal(`${text}listener.name.lan.plain.connections.max.reauth.ms=1`), /one limit for all/);
});
