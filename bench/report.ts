import type { Measurement } from "./scenarios/scenario.ts";

export interface Comparison {
  scenario: string;
  /** Absent where Rivulet ran alone. */
  kafka?: Measurement[];
  rivulet: Measurement[];
  /** Rivulet with slow syncs, if that was asked for. */
  slowed?: Measurement[];
}

const HEADINGS = ["Scenario", "Measurement", "Better", "Kafka", "Rivulet", "Rivulet ÷ Kafka"];
const SLOWED_HEADINGS = ["Slowed", "Slowed ÷ Kafka"];
const FIRST_NUMERIC_COLUMN = HEADINGS.indexOf("Kafka");

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** A Markdown table that also reads well in a terminal. */
export function formatTable(comparisons: Comparison[]): string {
  const headings = [...HEADINGS, ...comparisons.some(({ slowed }) => slowed) ? SLOWED_HEADINGS : []];
  const rows = comparisons.flatMap(({ scenario, kafka, rivulet, slowed }) =>
    rivulet.map(({ label, better }, index) => {
      const theirs = kafka?.[index];
      const ours = [rivulet[index], ...slowed ? [slowed[index]] : []]
        .flatMap((it) => [show(it), theirs?.value ? (it.value / theirs.value).toFixed(2) : ""]);
      return [index === 0 ? scenario : "", label, better, theirs ? show(theirs) : "", ...ours];
    })
  );
  const widths = headings.map((heading, column) => Math.max(heading.length, ...rows.map((row) => row[column].length)));
  const rule = widths.map((width, column) => (column < FIRST_NUMERIC_COLUMN ? "" : ":").padStart(width, "-"));
  const align = (cell: string, column: number): string =>
    column < FIRST_NUMERIC_COLUMN ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  return [headings, rule, ...rows].map((row) => `| ${row.map(align).join(" | ")} |`).join("\n");
}

function show({ value, spread }: Measurement): string {
  return figure(value) + (spread === undefined ? "" : ` ±${Math.round(100 * spread)}%`);
}

/** One line for each of Rivulet's figures that is above its limit. */
export function brokenLimits(comparisons: Comparison[]): string[] {
  return comparisons.flatMap(({ scenario, rivulet, slowed = [] }) =>
    [...rivulet, ...slowed.map((it) => ({ ...it, label: `${it.label}, slowed` }))]
      .filter(({ value, limit = Infinity }) => value > limit)
      .map(({ label, value, limit }) => `${scenario}: "${label}" is ${figure(value)}, and may be at most ${limit}`)
  );
}
