import type { Measurement } from "./scenarios/scenario.ts";

export interface Comparison {
  scenario: string;
  kafka: Measurement[];
  rivulet: Measurement[];
}

const HEADINGS = ["Scenario", "Measurement", "Better", "Kafka", "Rivulet", "Rivulet ÷ Kafka"];
const FIRST_NUMERIC_COLUMN = HEADINGS.indexOf("Kafka");

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** A Markdown table that also reads well in a terminal. */
export function formatTable(comparisons: Comparison[]): string {
  const rows = comparisons.flatMap(({ scenario, kafka, rivulet }) =>
    kafka.map(({ label, better, value: theirs }, index) => {
      const ours = rivulet[index].value;
      return [index === 0 ? scenario : "", label, better, figure(theirs), figure(ours), (ours / theirs).toFixed(2)];
    })
  );
  const widths = HEADINGS.map((heading, column) => Math.max(heading.length, ...rows.map((row) => row[column].length)));
  const rule = widths.map((width, column) => (column < FIRST_NUMERIC_COLUMN ? "" : ":").padStart(width, "-"));
  const align = (cell: string, column: number): string =>
    column < FIRST_NUMERIC_COLUMN ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  return [HEADINGS, rule, ...rows].map((row) => `| ${row.map(align).join(" | ")} |`).join("\n");
}
