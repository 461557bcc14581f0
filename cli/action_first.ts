/** Kafka's scripts take their action as a flag, anywhere on the line. Commander wants a word, before all flags. */
import type { Command } from "commander";

/** Makes `topics --bootstrap-server a:1 --list` into `topics list --bootstrap-server a:1`. */
export function actionFirst(command: Command, args: readonly string[]): string[] {
  if (command.commands.length === 0) return [...args];
  // Commander's own `help` looks only one level down.
  if (args[0] === "help" && args.length > 2) return [...args.slice(1), "--help"];
  const flagsWithValue = new Set(flagsWithValueIn(command));
  let hasPassedWord = false;
  for (let at = 0; at < args.length && args[at] !== "--"; at++) {
    const isFlag = args[at].startsWith("-");
    // At the top there is no action yet: `--cluster` is a flag of `serve`.
    const name = !isFlag ? (hasPassedWord ? undefined : args[at]) : command.parent && args[at].replace(/^--/, "");
    const action = command.commands.find((action) => [action.name(), ...action.aliases()].includes(name!));
    if (action) return [action.name(), ...actionFirst(action, args.toSpliced(at, 1))];
    if (at === 0 && !isFlag) break; // A misspelt action must not make way for a later one.
    hasPassedWord ||= !isFlag;
    if (flagsWithValue.has(args[at])) at++;
  }
  return [...args];
}

function flagsWithValueIn({ options, commands }: Command): string[] {
  return [
    ...options.filter(({ required }) => required).map(({ long }) => long!),
    ...commands.flatMap(flagsWithValueIn),
  ];
}
