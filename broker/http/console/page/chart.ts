import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { localTime, zone } from "./format.ts";
import { type Child, div, h2, section, span, strong } from "./tags.ts";
import type { Sample } from "./throughput.ts";

const HEIGHT = 150;
const MIN_SPAN_SECONDS = 60;
/** So that an idle site has an axis of whole numbers. */
const MIN_TOP = 4;

interface Props {
  readonly title: string;
  readonly measure: "bytes" | "records";
  readonly samples: readonly Sample[];
  format(value: number): string;
}

/** In and out over time. The figures above it are the latest, or those under the pointer. */
export function Chart({ title, measure, samples, format }: Props): Child {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointedAt, setPointedAt] = useState<number | null>(null);
  const totals = [`${measure}In`, `${measure}Out`] as const;

  useEffect(() => {
    const element = frame.current!;
    const made = plot.current = new uPlot(optionsFor(element, format, setPointedAt), [[], [], []], element);
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => made.redraw(false);
    return () => {
      scheme.onchange = null;
      sizes.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => {
    // A single point makes no line, and uPlot would spread it over years.
    const drawn = samples.length > 1 ? samples : [];
    const lines = totals.map((total) => drawn.map(({ rates }) => rates?.[total] ?? null));
    plot.current!.setData([drawn.map(({ timeMs }) => timeMs / 1000), ...lines]);
  }, [samples]);

  const rates = samples.at(pointedAt ?? -1)?.rates;
  const figure = (name: string, total: typeof totals[number]) =>
    span({ class: `figure ${name}` }, strong(rates ? format(rates[total]) : "–"), ` ${name}`);
  return section(
    { class: "card chart" },
    div({ class: "spread" }, h2(title), span({ class: "muted" }, zone())),
    div(figure("in", totals[0]), figure("out", totals[1])),
    div({ ref: frame, class: "plot", "aria-hidden": true }),
  );
}

function optionsFor(element: Element, format: Props["format"], onPoint: (index: number | null) => void): uPlot.Options {
  // Read at each draw, so that a switch between light and dark is followed.
  const colour = (name: string) => () => getComputedStyle(element).getPropertyValue(name);
  const axis = {
    stroke: colour("--muted"),
    font: `12px ${getComputedStyle(element).fontFamily}`,
    ticks: { show: false },
  };
  const line = { width: 2, points: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    scales: {
      x: { range: (_, min, max) => max ? [Math.min(min, max - MIN_SPAN_SECONDS), max] : [null, null] },
      y: { range: (_, __, max) => [0, Math.max(MIN_TOP, max * 1.15)] },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 28,
        space: 90,
        values: (_, at) => at.map((s) => localTime(s * 1000).slice(11)),
      },
      { ...axis, grid: { stroke: colour("--line"), width: 1 }, size: 58, space: 24, values: (_, at) => at.map(format) },
    ],
    series: [
      {},
      { ...line, stroke: colour("--accent"), fill: colour("--accent-wash") },
      { ...line, stroke: colour("--second"), dash: [5, 4] },
    ],
  };
}
