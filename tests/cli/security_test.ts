import assert from "node:assert/strict";
import { startBroker } from "../../mod.ts";
import { RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { basic, logIn } from "../support/sasl.ts";
import { fails, succeeds } from "./support.ts";

const AS_ADMIN = { RIVULET_ADMIN_PASSWORD: "hunter2" };

const rivulet = (args, options?) => tryRun([...RIVULET_FROM_SOURCE, ...args], options);
const against = (broker) => (line, options = {}) =>
  rivulet([...line.split(" "), "--bootstrap-server", broker.bootstrapServers], { env: AS_ADMIN, ...options });

Deno.test("users and ACLs are made, listed and removed", async () => {
  await using broker = await realBroker({ "admin.password": "hunter2" });
  const run = against(broker);
  await succeeds(run("users set till", { input: "\uFEFFtill's pässword\r\n" }));
  assert.match(await succeeds(run("users list")), /^USER +MECHANISMS\nadmin .*\ntill +SCRAM-SHA-256,SCRAM-SHA-512\n$/);
  await succeeds(run("acls add --allow-principal till --producer --topic till- --resource-pattern-type prefixed"));
  await succeeds(run("acls add --deny-principal User:till --operation write --topic till-secret"));
  const listed = JSON.parse(await succeeds(run("acls list --topic till-1 --json")));
  assert.deepEqual(listed.map(({ operation }) => operation), ["Write", "Describe", "Create"]);

  const till = await logIn(await broker.connect(), "till", "till's pässword", { mechanism: "SCRAM-SHA-256" });
  await till.createTopic("till-1");
  assert.equal((await till.produce("till-1", ["a"])).errorCode, 0);
  await fails(
    run("users list --user till", { env: { RIVULET_PASSWORD: "till's pässword" } }),
    /lacks the permission Describe/,
  );
  await fails(run("acls remove --allow-principal till"), /pass --yes/);
  assert.match(await succeeds(run("acls remove --allow-principal till --yes")), /Removed 3 ACLs/);
  assert.equal((await till.produce("till-1", ["b"])).errorCode, 29);
  await succeeds(run("users remove till"));
  assert(await till.isClosedByBroker());
  await fails(run("users remove admin"), /cannot be removed/);
  assert.match(
    await succeeds(rivulet(["cluster", "status", "--url", broker.httpUrl], { env: AS_ADMIN })),
    /is healthy/,
  );
});

Deno.test("a missing or wrong login is one line with its remedy, and no secret", async () => {
  await using broker = await realBroker({ "admin.password": "hunter2" });
  using directory = temporaryDirectory();
  const run = against(broker);
  await fails(run("users list", { env: {} }), /wants a login \(--user/);
  await fails(
    run("users list", { env: { RIVULET_ADMIN_PASSWORD: "wrong" } }),
    /^Cannot log in .* password is wrong; check the user and the password\n/,
  );
  await fails(run("users list --user admin --command-property security.protocol=SASL_TLS"), /give one of PLAINTEXT/);
  await fails(rivulet(["cluster", "status", "--url", "ftp://admin:hunter2@127.0.0.1"]), /^--url: Cannot use that:/);
  await fails(run("acls add --allow-principal till --topic orders"), /--operation/);
  await fails(rivulet(["serve", "--set", "admin.password=hunter2"]), /^--set: (?!.*hunter2).*RIVULET_ADMIN_PASSWORD/);

  const [secret, config] = [`${directory.path}/secret`, `${directory.path}/client.properties`];
  Deno.writeTextFileSync(secret, "\n");
  await fails(run("users list", { env: { RIVULET_ADMIN_PASSWORD_FILE: secret } }), /is empty/);
  Deno.writeTextFileSync(secret, "hunter2\n");
  await succeeds(run("users list", { env: { RIVULET_ADMIN_PASSWORD_FILE: secret } }));
  Deno.writeTextFileSync(
    config,
    "security.protocol=SASL_PLAINTEXT\r\nsasl.mechanism=PLAIN\r\nsasl.jaas.config=PlainLoginModule required \\\r\n" +
      '  username="admin" password="hunter2";\r\n',
  );
  await succeeds(run(`users list --command-config ${config}`, { env: {} }));
});

Deno.test("a lost admin password is reset on the stopped node", async () => {
  using directory = temporaryDirectory();
  const start = () => startBroker({ dataDir: directory.path, port: 0, settings: { "admin.password": "lost" } });
  const reset = () => rivulet(["users", "reset-admin", "--data-dir", directory.path], { input: "found" });
  const first = await start();
  await fails(reset(), /another Rivulet is using it/);
  await first.stop();
  await succeeds(reset());
  await using broker = await start();
  for (const [password, status] of [["found", 200], ["lost", 401]]) {
    const response = await fetch(`${broker.httpUrl}/topics`, { headers: basic("admin", password) });
    await response.body.cancel();
    assert.equal(response.status, status);
  }
});

Deno.test("an ACL that could match nothing is refused", async () => {
  await using broker = await realBroker({ "admin.password": "hunter2" });
  const deny = (principal, topic) =>
    rivulet([
      ...["acls", "add", "--bootstrap-server", broker.bootstrapServers, "--operation", "All"],
      ...["--deny-principal", principal, "--topic", topic],
    ], { env: AS_ADMIN });
  await fails(deny("till", "orders*"), /No topic can be named .* prefixed/);
  await fails(deny("user:till", "*"), /No user can be named/);
  for (const subject of ["CN=till, O=Shop", "O = Shop, CN = till", "/O=Shop/CN=till", "subject=CN=till,O=Shop"]) {
    await fails(deny(subject, "*"), /write it like CN=till,O=Shop/);
  }
  await succeeds(deny("CN=till:1,O=Tea\\, Cakes", "*"));
});

Deno.test("a password is read as the broker reads it, and one that nobody could type is refused", async () => {
  await using broker = await realBroker({ "admin.password": "hunter2" });
  using directory = temporaryDirectory();
  const run = against(broker);
  const path = `${directory.path}/secret`;
  for (
    const [hex, line] of [["fffe70007700", /not UTF-8/], ["70e47373", /not UTF-8/], ["70770a2320", /several lines/]]
  ) {
    Deno.writeFileSync(path, Uint8Array.fromHex(hex));
    await fails(run("users list", { env: { RIVULET_ADMIN_PASSWORD_FILE: path } }), line);
  }
  assert.match(
    await succeeds(run("users set admin", { env: { RIVULET_ADMIN_PASSWORD: "hunter2\r" }, input: "new" })),
    /Put it in RIVULET_ADMIN_PASSWORD too/,
  );
});

Deno.test("a user added to an open broker is not taken for protection", async () => {
  await using broker = await realBroker();
  assert.match(await succeeds(against(broker)("users set till", { input: "a" })), /lets every client do everything/);
});
