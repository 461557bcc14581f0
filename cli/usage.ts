/** Makes commander's complaints like every other failure: one line, with a remedy. */
import type { Command } from "commander";
import { keepsMeaning } from "../broker/config/suggest.ts";
import { StartupError } from "../host/mod.ts";
import { replacementFor } from "./kafka_flags.ts";
import { print } from "./print.ts";

/** `path` is how the user calls the command. */
export function explainMistakes(command: Command, path = command.name()): void {
  command.configureOutput({
    writeOut: (text) => print(text.trimEnd().split("\n")),
    outputError: (text) => {
      throw new StartupError(explain(command, path, text));
    },
  });
  for (const child of command.commands) explainMistakes(child, `${path} ${child.name()}`);
}

function explain(command: Command, path: string, complaint: string): string {
  const [, problem, guess] = /^(?:error: )?(.*?)\.?(?:\n\(Did you mean (.*)\?\))?\s*$/s.exec(complaint)!;
  // Without what follows a "=", which may be a password.
  const [, flag] = /^unknown option '([^=']*)/.exec(problem) ?? [];
  const guesses = guess?.replace(/^one of /, "").split(", ").filter((name) => !flag || keepsMeaning(flag, name)) ?? [];
  const remedy = guesses.length > 0 ? `did you mean ${guesses.join(" or ")}?` : `see ${path} --help`;
  if (flag === undefined) return `${problem[0].toUpperCase()}${problem.slice(1)}; ${remedy}`;
  if (command.commands.length > 0) {
    const names = command.commands.map((child) => child.name()).join(", ");
    return `Cannot use ${flag} without a command; follow ${path} with one of ${names}`;
  }
  return `${flag}: There is no such flag; ${replacementFor(path, flag) ?? remedy}`;
}
