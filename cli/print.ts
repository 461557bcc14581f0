import { messageOf, StartupError } from "../host/mod.ts";
import { oneLine } from "./one_line.ts";
import { table } from "./table.ts";

/** Writes lines to standard output. They may hold text from a disk or from the network. */
export function print(...lines: (string | readonly string[])[]): void {
  const text = lines.flat().map(oneLine).join("\n");
  try {
    console.log("%s", text);
  } catch (cause) {
    throw unwritable(cause);
  }
}

export function unwritable(cause: unknown): StartupError {
  return new StartupError(`Cannot write the output: ${messageOf(cause)}; send it somewhere else`, { cause });
}

/** One on each line and nothing else, for a shell's loops. */
export function printNames(names: readonly string[]): void {
  if (names.length > 0) print(names);
}

/** As JSON, or as a table whose headings are the keys. */
export function printRows(rows: readonly object[], { json }: { json?: boolean }, ifNone: string): void {
  if (json) printJson(rows);
  else print(rows.length === 0 ? ifNone : rowsAsTable(rows));
}

export function rowsAsTable(rows: readonly object[]): string[] {
  const headings = Object.keys(rows[0]).map((key) => key.replace(/[A-Z]/g, "-$&").toUpperCase());
  return table([
    headings,
    ...rows.map((row) => Object.values(row).map((value) => oneLine(String(value ?? "") || "-"))),
  ]);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2).split("\n"));
}

/** What a command has done: a sentence, or for a script its facts. */
export function report({ json }: { json?: boolean }, facts: unknown, lines: string | readonly string[]): void {
  if (json) printJson(facts);
  else print(lines);
}

/** For what is neither a result nor a failure. */
export function note(line: string): void {
  console.error("%s", oneLine(line));
}
