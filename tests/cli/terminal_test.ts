import assert from "node:assert/strict";
import { join } from "node:path";
import { Process } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { commandFor, commandsAt, sharedRealBroker } from "./support.ts";

const broker = sharedRealBroker();
const { run, json } = commandsAt(broker);

/** Runs a command on a terminal, and types each answer once its question shows. */
async function converse(line, exchanges, redirection = "") {
  const command = commandFor(broker, line).map((word) => `'${word}'`).join(" ");
  await using terminal = new Process(["script", "-qec", `${command} ${redirection}`, "/dev/null"]);
  for (const [question, answer] of exchanges) {
    await terminal.until(question, () => terminal.stdout.includes(question));
    terminal.write(answer);
  }
  return await terminal.wait();
}

Deno.test("a question shows on the terminal while the output goes to a file, and only yes is a yes", async () => {
  using directory = temporaryDirectory();
  const file = join(directory.path, "output");
  const answering = (answer) => converse("topics delete doomed --json", [["[y/N]", answer]], `> ${file}`);
  await run("topics create doomed");
  for (const answer of ["\n", "yes, but\n", "\x04"]) {
    const { code, stdout } = await answering(answer);
    assert.match(stdout, /Nothing was changed: the answer was not yes/);
    assert.equal(code, 1);
  }
  assert.equal((await answering("Yes\n")).code, 0);
  assert.deepEqual(JSON.parse(await Deno.readTextFile(file)), [{ topic: "doomed", deleted: true }]);
});

Deno.test("a password is typed twice and never shown, and Ctrl-D gives up", async () => {
  const abandoned = await converse("users set nobody", [["New password:", "\x04"]]);
  assert.match(abandoned.stdout, /Nothing was changed: no password was typed/);
  const typed = await converse("users set till", [["New password:", "sesame\r"], ["Again:", "sesame\r"]]);
  assert.doesNotMatch(typed.stdout, /sesame/);
  assert.deepEqual([abandoned.code, typed.code], [1, 0]);
  assert.deepEqual((await json("users list")).map(({ user }) => user), ["till"]);
});
