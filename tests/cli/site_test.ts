import assert from "node:assert/strict";
import { RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { logIn } from "../support/sasl.ts";
import { succeeds, until } from "./support.ts";

const SHOP = `
x-week: &week
  retention.ms: 7d
configs:
  log.retention.bytes: 1GiB
topics:
  sales:
    partitions: \${TILLS:-2}
    configs:
      <<: *week
      cleanup.policy: [Compact, delete]
      min.cleanable.dirty.ratio: .50
      max.compaction.lag.ms: 9223372036854775807
  \${site.name}.audit:
  "010":
  no: {}
users:
  till:
    password: \${TILL_PASSWORD}
acls:
  - user: till
    allow: producer
    topic: sales
  - user: "*"
    deny: read
    topic-prefix: shop-
    host: 0:0:0:0:0:0:0:1
quotas:
  - user: <default>
    client: "camera $\${1}"
    producer_byte_rate: 1MiB
    consumer_byte_rate: 500
...
`;

async function site(settings = {}) {
  const broker = await realBroker({ "admin.password": "hunter2", "site.name": "shop-12", ...settings });
  const run = (line, input?, env = {}) =>
    tryRun([...RIVULET_FROM_SOURCE, ...line.split(" "), "--bootstrap-server", broker.bootstrapServers], {
      input,
      env: { RIVULET_ADMIN_PASSWORD: "hunter2", TILL_PASSWORD: "first-secret", ...env },
    });
  return { ...broker, run, apply: (text, flags = "", env?) => run(`apply - ${flags}`.trim(), text, env) };
}

async function refused(result) {
  const { code, stdout, stderr } = await result;
  assert.deepEqual([code, stdout], [1, ""], stderr);
  return stderr;
}

Deno.test("a site file is applied once, exported, changed and pruned", async () => {
  await using shop = await site();
  const changes = [
    "+ config log.retention.bytes of all brokers: 1073741824",
    "+ topic sales: 2 partitions, 1 replica, cleanup.policy=Compact,delete, min.cleanable.dirty.ratio=.50, " +
    "max.compaction.lag.ms=9223372036854775807, retention.ms=604800000",
    "+ topic shop-12.audit: 1 partition, 1 replica",
    "+ topic 010: 1 partition, 1 replica",
    "+ topic no: 1 partition, 1 replica",
    "+ quota producer_byte_rate of the default user with client camera ${1}: 1048576",
    "+ quota consumer_byte_rate of the default user with client camera ${1}: 500",
    "+ acl User:*: deny Read on topic-prefix shop- from ::1",
    ...["Write", "Describe", "Create"].map((operation) => `+ acl User:till: allow ${operation} on topic sales`),
    "+ user till",
  ].join("\n");
  assert.equal(await succeeds(shop.apply(SHOP, "--dry-run")), `${changes}\nWould make 12 changes.\n`);
  assert.equal(await succeeds(shop.apply(SHOP)), `${changes}\nMade 12 changes.\n`);
  assert.equal(await succeeds(shop.apply(SHOP, "--prune")), "Nothing to change.\n");

  const exported = await succeeds(shop.run("export"));
  assert.doesNotMatch(exported, /secret|hunter2|replication-factor/);
  assert.match(exported, /^ {2}"010":\n {4}partitions: 1\n {2}"no":$/m);
  assert.equal(await succeeds(shop.apply(exported, "--prune")), "Nothing to change.\n");

  assert.equal(
    await succeeds(shop.apply(SHOP.replace("7d", "1h"), "", { TILLS: "3", TILL_PASSWORD: "second-secret" })),
    "~ topic sales: 3 partitions, was 2\n~ config retention.ms of topic sales: 3600000, was 604800000\n" +
      "~ user till: password\nMade 3 changes.\n",
  );
  const till = await logIn(await shop.connect(), "till", "second-secret");
  await (await logIn(await shop.connect(), "admin", "hunter2")).createTopic("uplink-dead-letters");

  const bare = "topics:\n  sales:\nusers: {}\n...\n";
  assert.match(await succeeds(shop.apply(bare)), /^Nothing to change. The site has 8 things that the file leaves out/);
  assert.match(await refused(shop.apply(bare, "--prune")), /- topic no: 1 partition, with all records\n.*pass --yes/s);
  assert.match(await refused(shop.apply("topics:\n  sales:\n", "--prune --yes")), /:2: The file may be cut off/);
  const { changes: removed } = JSON.parse(await succeeds(shop.apply(bare, "--prune --yes --json")));
  assert.deepEqual(
    removed.filter(({ kind }) => kind !== "config").map(({ name }) => name),
    ["010", "no", "shop-12.audit", "till"],
  );
  assert(await till.isClosedByBroker());
  assert.equal(await succeeds(shop.run("topics list --names")), "sales\nuplink-dead-letters\n");
});

Deno.test("all that the broker would refuse is named by its line, and nothing is changed", async () => {
  await using shop = await site();
  await succeeds(shop.apply("topics:\n  old: { partitions: 3 }"));
  const lines = [
    ["topics:"],
    ["  good:"],
    ["  old:"],
    ["    partitions: 2", /has 3 partitions, and can only gain more/],
    ["    configs:"],
    ["      retention.ms: 1000"],
    ["      segment.bytes: 1e9", /Cannot use segment.bytes="1e9"/],
    ["  new:"],
    ["    configs:"],
    ["      retention.mss: 5", /did you mean retention.ms\?/],
    ["      preallocate: no", /give true or false/],
    ["      retention.bytes: 1GB", /give 1073741824/],
    ["  wide:"],
    ["    replication-factor: 3", /3/],
    ["  two words:", /is not allowed/],
    ["  a.b:"],
    ["  a_b:", /differs from a.b only/],
    ["users:"],
    ["  till:", /does not exist yet/],
    ["acls:"],
    ["  - { user: admin, allow: Read, topic: a, host: box }", /neither an IP address/],
    ["  - { user: admin, allow: Read, topic: sales.* }", /use topic-prefix/],
    ["quotas:"],
    ["  - { user: till, request_percentage: 5 }", /not "request_percentage"/],
  ];
  const said = (await refused(shop.apply(lines.map(([text]) => text).join("\n")))).trimEnd().split("\n");
  for (const [at, [, problem]] of lines.entries()) {
    if (problem) assert.match(said.shift(), new RegExp(`^standard input:${at + 1}: .*${problem.source}`));
  }
  assert.deepEqual(said, ["Nothing was changed: found 12 mistakes in standard input"]);
  assert.equal(await succeeds(shop.run("topics list --names")), "old\n");
});

Deno.test("mistakes of every kind are named in one run, and none that only follows from another", async () => {
  await using shop = await site();
  const lines = [
    ["topics:"],
    ["  sales:"],
    ["    partitons: 2", /no key/],
    ["    replication-factor: 3", /[Rr]eplica/],
    ["    configs:"],
    ["      retention.ms: soon", /retention.ms/],
    ['      cleanup.policy: ["${UNSET}"]', /UNSET is not set/],
    ["  sales:", /on line 2 already/],
    ["users:"],
    ["  till: { password: plain }", /does not belong in the file/],
    ["  office:", /does not exist yet/],
    ["acls:"],
    ["  - { user: till, allow: Read, topic: a, host: box }", /neither an IP address/],
    ["quotas:"],
    ["  - { producer_byte_rate: 5 }", /needs a user.*\n.*may be cut off|may be cut off.*\n.*needs a user/],
  ];
  const said = await refused(shop.apply(lines.map(([text]) => text).join("\n"), "--prune"));
  for (const [at, [, problem]] of lines.entries()) {
    if (problem) assert.match(said, new RegExp(`^standard input:${at + 1}: .*(${problem.source})`, "m"));
  }
  assert.match(said, /found 10 mistakes/);
});

Deno.test("more passwords change than a broker allows failed logins", async () => {
  await using shop = await site();
  using directory = temporaryDirectory();
  const path = `${directory.path}/site.yaml`;
  const users = Array.from({ length: 105 }, (_, at) => `  till-${at}: { password-file: secret }\n`);
  await Deno.writeTextFile(path, `users:\n${users.join("")}`);
  await Deno.writeTextFile(`${directory.path}/secret`, "first\r\n");
  await succeeds(shop.run(`apply ${path}`));
  await Deno.writeTextFile(`${directory.path}/secret`, "second\n");
  assert.match(
    await succeeds(shop.run(`apply ${path} --dry-run`)),
    /till-4: password\n.*till-5: password, if it differs/,
  );
  assert.match(await succeeds(shop.run(`apply ${path}`)), /Made 105 changes/);
  assert.equal(await succeeds(shop.run(`apply ${path}`)), "Nothing to change.\n");
});

Deno.test("whoever applies is not locked out", async () => {
  await using shop = await site();
  const file = (acl) => `users:\n  ops:\n    password: \${TILL_PASSWORD}\nacls:\n  - { user: ops, ${acl} }\n...`;
  await succeeds(shop.apply(file("allow: All, cluster: true")));
  const asOps = (text, env = {}) =>
    shop.apply(text, "--prune --yes --user ops", { RIVULET_PASSWORD: "first-secret", ...env });
  assert.match(await refused(asOps(file("allow: All, topic: a"))), /:5: These ACLs would lock out "User:ops"/);
  await succeeds(shop.apply("topics: { kept }\nacls: [{ user: ops, allow: DescribeConfigs, topic: kept }]"));
  await succeeds(shop.run("acls add --allow-principal ops --operation Describe --topic kept"));
  assert.match(await refused(asOps("topics: { new }\n...")), /Cannot prune topic kept: this user may not delete it/);
  await succeeds(shop.run("acls remove --topic kept --yes"));
  assert.equal(await succeeds(asOps("users: {}\n...")), "Nothing to change.\n");
  assert.equal(
    await succeeds(asOps(file("allow: Alter, cluster: true"), { TILL_PASSWORD: "second-secret" })),
    "+ acl User:ops: allow Alter on the cluster\n- acl User:ops: allow All on the cluster\n" +
      "~ user ops: password\nMade 3 changes.\n",
  );
});

Deno.test("the downlink's copies are not exported, pruned or changed", async () => {
  await using centre = await realBroker();
  await (await centre.connect()).createTopic("prices");
  await using shop = await site({ "uplink.bootstrap.servers": centre.bootstrapServers, "downlink.topics": "prices" });
  await until(async () => (await shop.run("topics list --names")).stdout === "prices\n");
  assert.match(await succeeds(shop.run("export")), /^topics: \{\}$/m);
  assert.equal(await succeeds(shop.apply("topics: {}\n...", "--prune --yes")), "Nothing to change.\n");
  assert.match(await refused(shop.apply("topics:\n  prices:")), /:2: Topic prices is the downlink's copy/);
});
