import type { Comparison } from "./report.ts";

const PANELS = ["Produce, records/s", "Consume, records/s", "Broker CPU for both, s/GB", "Peak resident memory, MB"];
const [NAME_WIDTH, PANEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP] = [150, 190, 130, 30, 52];
const COLOURS = { kafka: "#9aa3ab", rivulet: "#0b7285" };

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" }).format;

/** An SVG of the throughput scenarios: a row for each, and a pair of bars for each measurement. */
export function chartOf(comparisons: readonly Comparison[]): string | undefined {
  const valueOf = (comparison: Comparison, side: keyof typeof COLOURS, label: string) =>
    comparison[side]?.find((it) => it.label === label)?.value;
  const rows = comparisons.filter((comparison) => PANELS.every((label) => valueOf(comparison, "kafka", label)));
  if (rows.length === 0) return undefined;
  const sides = Object.keys(COLOURS) as (keyof typeof COLOURS)[];
  const text = (x: number, y: number, content: string, style = "") =>
    `<text x="${Math.round(x)}" y="${y}"${style}>${content}</text>`;

  const shapes = PANELS.flatMap((label, panel) => {
    const x = NAME_WIDTH + panel * PANEL_WIDTH;
    const greatest = Math.max(...rows.flatMap((row) => sides.map((side) => valueOf(row, side, label)!)));
    const bars = rows.flatMap((row, at) =>
      sides.map((side, order) => {
        const [value, y] = [valueOf(row, side, label)!, TOP + at * ROW_HEIGHT + order * 12];
        const width = Math.ceil(BAR_WIDTH * value / greatest);
        return `<rect x="${x}" y="${y}" width="${width}" height="10" fill="${COLOURS[side]}"/>${
          text(x + width + 4, y + 9, figure(value))
        }`;
      })
    );
    return [text(x, TOP - 10, label, ' font-weight="bold"'), ...bars];
  });
  const [width, height] = [NAME_WIDTH + PANELS.length * PANEL_WIDTH, TOP + rows.length * ROW_HEIGHT];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="11">`,
    `<rect width="100%" height="100%" fill="white"/>`,
    text(NAME_WIDTH, 18, "■ Apache Kafka", ` fill="${COLOURS.kafka}" font-weight="bold"`),
    text(NAME_WIDTH + 110, 18, "■ Rivulet", ` fill="${COLOURS.rivulet}" font-weight="bold"`),
    ...rows.map(({ scenario }, at) => text(8, TOP + at * ROW_HEIGHT + 15, scenario)),
    ...shapes,
    "</svg>\n",
  ].join("\n");
}
