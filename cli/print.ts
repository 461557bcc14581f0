import { oneLine } from "./one_line.ts";

/** Writes lines to standard output. They may hold text from a disk or from the network. */
export function print(...lines: string[]): void {
  console.log("%s", lines.map(oneLine).join("\n"));
}
