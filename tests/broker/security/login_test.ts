import assert from "node:assert/strict";
import { requestAdminReset } from "../../../broker/security/admin.ts";
import { MAX_FAILURES_PER_ADDRESS, MAX_FAILURES_PER_USER } from "../../../broker/security/login_limits.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { apiVersionsApi } from "../../../protocol/messages/api_versions.ts";
import { describeConfigsApi } from "../../../protocol/messages/describe_configs.ts";
import { describeUserScramCredentialsApi } from "../../../protocol/messages/describe_user_scram_credentials.ts";
import { saslAuthenticateApi } from "../../../protocol/messages/sasl_authenticate.ts";
import { saslHandshakeApi } from "../../../protocol/messages/sasl_handshake.ts";
import { sign } from "../../../protocol/scram.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { Site } from "../../sim/cluster/site.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { textOf, utf8 } from "../../support/records.ts";
import { basic, logIn, removeUser, setPassword, tryLogIn } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { ADMIN_PASSWORD, securedBroker } from "./support.ts";

for (const mechanism of ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]) {
  for (const version of [0, 1]) {
    Deno.test(`${mechanism} after handshake ${version} lets in the right password only`, async () => {
      using sim = await securedBroker();
      await setPassword(sim.client, "tïll=1,2", "pässword");
      await sim.cutPowerAndRestart();
      await logIn(sim.client, "tïll=1,2", "pässword", { mechanism, version });
      assert.equal((await sim.client.describeTopic("orders")).errorCode, ErrorCode.TopicAuthorizationFailed);

      const refusals = [];
      for (const name of ["admin", "nobody"]) {
        const client = await sim.connect();
        refusals.push(await tryLogIn(client, name, "pässword", { mechanism, version }));
        assert(await client.isClosedByBroker());
      }
      assert.equal(refusals[0].errorCode, version === 0 ? "closed" : ErrorCode.SaslAuthenticationFailed);
      assert.deepEqual(refusals[0], refusals[1]);
    });
  }
}

Deno.test("every version of ApiVersions is answered before a login, which can then go ahead", async () => {
  using sim = await securedBroker();
  for (let version = 0; version <= apiVersionsApi.maxVersion; version++) {
    using client = await sim.connect();
    const software = { clientSoftwareName: "a", clientSoftwareVersion: "1" };
    const { errorCode, apiKeys } = await client.call(apiVersionsApi, software, version);
    assert.equal(errorCode, ErrorCode.None);
    assert(apiKeys.some(({ apiKey }) => apiKey === saslHandshakeApi.key));
    await logIn(client, "admin", ADMIN_PASSWORD);
  }
});

Deno.test("a stranger gets one try, a small request and a short time", async () => {
  using sim = await securedBroker({ "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN" });
  assert.deepEqual(await tryLogIn(await sim.connect(), "admin", "x", { mechanism: "SCRAM-SHA-256" }), {
    errorCode: ErrorCode.UnsupportedSaslMechanism,
    mechanisms: ["SCRAM-SHA-512", "PLAIN"],
  });
  const hasty = await sim.connect();
  assert.equal(
    (await hasty.call(saslAuthenticateApi, { authBytes: utf8("\0a\0b") })).errorCode,
    ErrorCode.IllegalSaslState,
  );
  assert.equal((await tryLogIn(sim.client, "admin", ADMIN_PASSWORD)).errorCode, ErrorCode.IllegalSaslState);

  const tokens = [["PLAIN", `other\0admin\0${ADMIN_PASSWORD}`], ["PLAIN", "\0admin\0"], [
    "SCRAM-SHA-512",
    "p=tls-unique,,n=admin,r=x",
  ]];
  for (const [mechanism, token] of tokens) {
    const client = await sim.connect();
    await client.call(saslHandshakeApi, { mechanism });
    assert.equal(
      (await client.call(saslAuthenticateApi, { authBytes: utf8(token) })).errorCode,
      ErrorCode.SaslAuthenticationFailed,
    );
  }
  await assert.rejects(tryLogIn(await sim.connect(), "admin", "x".repeat(5000)), ConnectionClosed);
  const startMs = sim.world.nowMs;
  assert(await (await sim.connect()).isClosedByBroker());
  assert(sim.world.nowMs - startMs < 16_000);
  assert.equal((await sim.client.produce("orders", ["x".repeat(100_000)])).errorCode, ErrorCode.None);
});

Deno.test("guessing is stopped for a minute, and other users and addresses carry on", async () => {
  using sim = await securedBroker();
  await setPassword(sim.client, "till", "right");
  const attempt = async (name, password) => (await tryLogIn(await sim.connect(), name, password))?.errorMessage;
  for (let i = 0; i < MAX_FAILURES_PER_USER; i++) assert.match(await attempt("till", `guess ${i}`), /wrong/);
  assert.match(await attempt("till", "right"), /Too many logins/);
  assert.equal((await sim.http("/topics", { headers: basic("till", "right") }, { host: "10.9.9.9" })).status, 200);
  for (let i = 0; i < MAX_FAILURES_PER_ADDRESS; i++) await attempt(`name ${i}`, "guess");
  assert.match(await attempt("fresh", "guess"), /Too many logins/);
  assert.equal(await attempt("admin", ADMIN_PASSWORD), undefined);
  await sim.sleep(60_000);
  assert.equal(await attempt("till", "right"), undefined);
});

Deno.test("a user made on one node gets in at another, until its removal ends its connections", async () => {
  using site = await Site.form(3, { settings: { "admin.password": ADMIN_PASSWORD } });
  const admin = await logIn(await site.boxes[0].connect(), "admin", ADMIN_PASSWORD);
  await setPassword(admin, "till", "first");
  await site.sleep(100);
  const till = await logIn(await site.boxes[1].connect(), "till", "first");
  await setPassword(admin, "till", "second");
  await site.sleep(100);
  await till.describeTopic("orders");
  assert.equal((await site.boxes[1].http("/topics", { headers: basic("till", "first") })).status, 401);
  assert.equal((await removeUser(admin, "till")).errorCode, ErrorCode.None);
  const startMs = site.world.nowMs;
  assert(await till.isClosedByBroker() && site.world.nowMs - startMs < 100);
  assert.equal((await removeUser(admin, "till")).errorCode, ErrorCode.ResourceNotFound);
  assert.equal((await removeUser(admin, "admin")).errorCode, ErrorCode.PolicyViolation);
  const { results } = await admin.call(describeUserScramCredentialsApi, { users: null });
  assert.deepEqual(results.map(({ user, credentialInfos }) => [user, credentialInfos.length]), [["admin", 2]]);
});

Deno.test("the variable counts at the first start only, and a reset of the stopped node replaces the password", async () => {
  using sim = await securedBroker();
  await sim.restart({ "admin.password": "changed" });
  assert.equal(sim.logged(/counts only at a cluster's first start/).length, 1);
  await logIn(sim.client, "admin", ADMIN_PASSWORD);
  await sim.broker.stop();
  {
    using directory = await DataDirectory.open(sim.process.host, "/data", "recover");
    await requestAdminReset(directory, "changed");
  }
  await sim.start();
  await setPassword(await logIn(sim.client, "admin", "changed"), "admin", "later");
  await sim.cutPowerAndRestart();
  await logIn(sim.client, "admin", "later");
});

Deno.test("an admin that was made while the broker was open is replaced", async () => {
  using sim = await simulateBroker();
  await setPassword(sim.client, "admin", "planted");
  await sim.restart({ "admin.password": ADMIN_PASSWORD });
  assert(await tryLogIn(await sim.connect(), "admin", "planted"));
  await logIn(sim.client, "admin", ADMIN_PASSWORD);
});

Deno.test("no password is stored, logged or described", async () => {
  using sim = await securedBroker();
  await tryLogIn(await sim.connect(), ADMIN_PASSWORD, "admin");
  await tryLogIn(await sim.connect(), "admin", "wrong hunter2");
  const described = await sim.client.call(describeConfigsApi, {
    resources: [{ resourceType: 4, resourceName: "1" }],
    includeSynonyms: true,
  });
  await sim.broker.stop();
  const files = sim.drive.list("/data/metadata").map((name) => textOf(sim.drive.read(`/data/metadata/${name}`)));
  assert.match(files.join(), /storedKey/);
  assert.doesNotMatch([JSON.stringify(described), ...files, ...sim.world.lines].join(), /hunter2/);
});

Deno.test("the salt of an unknown user is steady, and cannot be worked out from the cluster's id", async () => {
  using sim = await securedBroker();
  const saltOfNobody = () => sim.broker.services.guard.verifierOf("nobody", "SCRAM-SHA-256").salt;
  const salt = saltOfNobody();
  await sim.restart();
  assert.equal(saltOfNobody(), salt);
  assert(!sign("SCRAM-SHA-256", sim.broker.services.metadata.clusterId, "nobody").toBase64().startsWith(salt));
});
