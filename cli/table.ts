export type Cell = string | number;

/** One line for each row, with the columns aligned. */
export function table(rows: readonly (readonly Cell[])[]): string[] {
  const widths = rows[0].map((_, column) => rows.reduce((width, row) => Math.max(width, `${row[column]}`.length), 0));
  return rows.map((row) => row.map((cell, column) => `${cell}`.padEnd(widths[column])).join("  ").trimEnd());
}
