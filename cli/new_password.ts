import { Writable } from "node:stream";
import process from "node:process";
import { createInterface } from "node:readline/promises";
import { text } from "node:stream/consumers";
import { StartupError } from "../host/mod.ts";
import { EXIT_CODE_FOR_INTERRUPT } from "./interrupt.ts";

/** From standard input, since a command line is no place for one. A terminal is asked twice, and shows nothing. */
export async function readNewPassword(): Promise<string> {
  const password = Deno.stdin.isTerminal() ? await askTwice() : (await text(process.stdin)).trim();
  if (isPassword(password)) return password;
  throw new StartupError(
    "Cannot use that password: give one line of 1 to 1000 characters, as UTF-8, on standard input",
  );
}

export function isPassword(text: string): boolean {
  return /^[^\p{Cc}\uFFFD]{1,1000}$/u.test(text);
}

async function askTwice(): Promise<string> {
  const unseen = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: unseen, terminal: true });
  terminal.on("SIGINT", () => Deno.exit(EXIT_CODE_FOR_INTERRUPT));
  // Ctrl-D closes it, and leaves the question unanswered for ever.
  const closed = new Promise<undefined>((resolve) => terminal.once("close", () => resolve(undefined)));
  const answers: string[] = [];
  for (const question of ["New password: ", "Again: "]) {
    process.stderr.write(question);
    const answer = await Promise.race([terminal.question(""), closed]);
    process.stderr.write("\n");
    if (answer === undefined) throw new StartupError("Nothing was changed: no password was typed");
    answers.push(answer.trim());
  }
  terminal.close();
  if (answers[0] !== answers[1]) throw new StartupError("Nothing was changed: the two passwords differ");
  return answers[0];
}
