import assert from "node:assert/strict";
import { freePort, RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker } from "../support/real.ts";
import { testCommands } from "./any_broker.ts";
import { commandsAt, fails, sharedRealBroker, succeeds } from "./support.ts";

const broker = sharedRealBroker();
const { attempt } = commandsAt(broker);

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
      ["topics list --tls", /^Cannot reach .* that port may be plain/],
    ]
  ) assert.equal(await fails(attempt(line), failure), "");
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
