import assert from "node:assert/strict";
import { freePort, RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker } from "../support/real.ts";
import { testCommands } from "./any_broker.ts";
import { commandsAt, fails, sharedRealBroker, succeeds } from "./support.ts";

const broker = sharedRealBroker();
const { attempt, run, records } = commandsAt(broker);

testCommands(broker, Deno.test);

Deno.test("a mistake on the command line is one line", async () => {
  for (
    const [line, failure] of [
      ["topics list --zookeeper localhost:2181", /^--zookeeper: .*--bootstrap-server/],
      ["topics create", /^Name a topic/],
      ["topics create a --partitions 1.5", /^--partitions: Cannot use "1.5"; give a whole number from 1/],
      [`topics create ${"a".repeat(40_000)}`, /is over 32767 bytes; shorten it/],
      ["produce a b", /name one topic/],
      ["produce a --producer-property compression.type=rar", /^compression.type: Cannot use "rar"; give one of/],
      ["produce a --file /nonexistent", /^Cannot read \/nonexistent: there is no such file/],
      ["consume a --group g --offset 1", /cannot be used with/],
      ["groups reset-offsets g --topic a --to-latest --shift-by 1", /^Say where to with one of/],
      ["configs describe", /^Say whose settings/],
      ["topics describe ord.*", /No topic can have that name; .* not as a pattern/],
      ["topics lst delete", /^Unknown command 'lst'; did you mean list\?/],
      ["topics --topic a", /^Cannot use --topic without a command; follow rivulet topics with one of create, /],
      ["topics --create --delete --topic a", /^--delete: There is no such flag; see rivulet topics create --help/],
      ["topics list --password=sesame", /^--password: There is no such flag; [^=]* set RIVULET_PASSWORD\n/],
      ["topics list --ca-file /nonexistent", /from \/nonexistent: there is no such file; /],
      ["topics list --ca-file /dev/null", /^--ca-file: \/dev\/null is not PEM; /],
      ["produce a --file /", /^Cannot read \/: it is a directory/],
      ["consume --include a.*", /^--include: There is no such flag; name the topics/],
      ["consume a --timeout-sec 5", /^--timeout-sec: There is no such flag; see /],
      ["consume a --key-deserializer x.LongDeserializer", /^--key-deserializer: Cannot use .*--print or --json/],
      ["topics list --command-property security.protocol=SSL", /so try with security.protocol=PLAINTEXT/],
      ["cluster reassign --generate", /^--generate: There is no such flag; rivulet cluster rebalance/],
      ["configs describe --entity-type users --entity-type topics", /only users and clients go together/],
      ["groups reset-offsets g --topic a --by-duration P1M", /^--by-duration: Cannot use "P1M"; /],
      ["topics list --tls", /^Cannot reach .* that port may be plain/],
    ]
  ) assert.equal(await fails(attempt(line), failure), "");
});

Deno.test("a line written for Kafka's scripts works, with the action as a flag in any place", async () => {
  const address = ["--bootstrap-server", broker.bootstrapServers];
  const rivulet = (...args) => succeeds(tryRun([...RIVULET_FROM_SOURCE, ...args]));
  assert.match(await rivulet("topics", ...address, "--topic", "delete", "--create"), /^Created topic delete /);
  assert.match(await rivulet(...address, "topics", "--list", "--names"), /^delete$/m);
  assert.match(await rivulet("topics", ...address, "offsets", "delete", "--partitions", "0"), /^delete +0 +0 +0$/m);
  assert.match(
    await run("groups --group novice --topic delete --reset-offsets --to-earliest --execute"),
    /^Reset 1 offset of group novice, which is new.$/m,
  );
  assert.match(await run("groups --describe --group novice --offsets --verbose"), /^Group novice is Empty/);
  assert.match(await rivulet("help", "topics", "create"), /^Usage: rivulet topics create /);
  await fails(tryRun([...RIVULET_FROM_SOURCE, "serve", "--override", "num.partitions=two"]), /num.partitions="two"/);
});

Deno.test("lines from tutorials work, and a flag that changes nothing says so", async () => {
  const address = `${broker.bootstrapServers}, ${broker.bootstrapServers}`;
  const rivulet = async (line, input?) => {
    const result = await tryRun([...RIVULET_FROM_SOURCE, ...`${line} --broker-list ${address}`.split(" ")], { input });
    assert.equal(result.code, 0, result.stderr);
    return result;
  };
  await rivulet("produce --topic taught --sync --batch-size 200 --timeout 5 --message-send-max-retries 3", "a\n");
  for (const time of ["1", "max-timestamp"]) {
    assert.match((await rivulet(`topics offsets --topic taught --time ${time}`)).stdout, /^taught +0 +0$/m);
  }
  const formatter = "--formatter kafka.tools.DefaultMessageFormatter";
  const read = await rivulet(`consume --new-consumer --topic taught --from-beginning --max-messages 1 ${formatter}`);
  assert.deepEqual([read.stdout, read.stderr], ["a\n", "Ignoring --new-consumer: there is only one consumer\n"]);
  const measured = await rivulet(
    "perf consume --topic taught --messages 1 --threads 4 --print-metrics --show-detailed-stats --reporting-interval 1",
  );
  assert.match(measured.stdout, /^1 records/);
  assert.match(measured.stderr, /^Ignoring --threads: .*\nIgnoring --print-metrics: .*\n(Waiting for|1) records/);
});

Deno.test("a value that looks like a flag is a value", async () => {
  assert.equal(await run("produce dashed --key -Vx", "a\n"), "");
  assert.deepEqual((await records("dashed")).map(({ key }) => key), ["-Vx"]);
});

Deno.test("no broker, and one that gives a wrong address, are told apart", async () => {
  const nowhere = `127.0.0.1:${freePort()}`;
  await fails(
    commandsAt({ bootstrapServers: nowhere }).attempt("produce a", "x"),
    /^Cannot reach .* nothing listens there/,
  );
  await using misleading = await realBroker({ "advertised.listeners": `PLAINTEXT://${nowhere}` });
  await fails(
    commandsAt(misleading).attempt("produce a --producer-property delivery.timeout.ms=100", "x"),
    new RegExp(`^Cannot reach ${nowhere}: .* correct its advertised.listeners \\(0 records acknowledged\\)`),
  );
});

Deno.test("a property that has no effect is named", async () => {
  const { code, stderr } = await attempt("produce noted --producer-property retries=3 --producer-property client.id=a");
  assert.match(stderr, /^Ignoring retries: this command knows acks, .*\n$/);
  assert.equal(code, 0);
});

Deno.test("every command has help with examples", async () => {
  const names = "topics configs groups perf cluster".split(" ");
  const modules = await Promise.all(names.map((name) => import(`../../cli/${name}/mod.ts`)));
  for (const [at, name] of names.entries()) {
    for (const command of modules[at][`${name}Command`]().commands) {
      let help = "";
      command.configureOutput({ writeOut: (text) => help += text }).outputHelp();
      assert.match(help, new RegExp(`^Examples:\n  rivulet ${name} ${command.name()}`, "m"));
    }
  }
  for (const name of ["produce", "consume", "dump-log"]) {
    const help = await succeeds(tryRun([...RIVULET_FROM_SOURCE, name, "--help"]));
    assert.match(help, new RegExp(`^Examples:\n.*rivulet ${name}`, "m"));
  }
});
