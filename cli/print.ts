import { oneLine } from "./one_line.ts";
import { table } from "./table.ts";

/** Writes lines to standard output. They may hold text from a disk or from the network. */
export function print(...lines: string[]): void {
  console.log("%s", lines.map(oneLine).join("\n"));
}

/** As JSON, or as a table whose headings are the keys. */
export function printRows(rows: readonly object[], { json }: { json?: boolean }, ifNone: string): void {
  if (json) return printJson(rows);
  if (rows.length === 0) return print(ifNone);
  const headings = Object.keys(rows[0]).map((key) => key.replace(/[A-Z]/g, "-$&").toUpperCase());
  print(
    ...table([headings, ...rows.map((row) => Object.values(row).map((value) => oneLine(String(value ?? "") || "-")))]),
  );
}

export function printJson(value: unknown): void {
  console.log("%s", JSON.stringify(value, null, 2));
}
