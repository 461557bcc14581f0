const UNKNOWN = "–";
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export function count(value: number | null): string {
  return value === null ? UNKNOWN : whole.format(value);
}

export function roughCount(value: number): string {
  return rough.format(Math.round(value * 10) / 10);
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function bytes(value: number | null): string {
  if (value === null) return UNKNOWN;
  const rounded = Number(Math.round(value).toPrecision(3));
  const power = Math.floor(Math.log10(Math.max(1, rounded)) / 3);
  return `${rounded / 1000 ** power} ${BYTE_UNITS[power]}`;
}

export function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "under a minute";
  if (minutes < 120) return plural(minutes, "minute");
  return minutes < 48 * 60 ? plural(Math.floor(minutes / 60), "hour") : plural(Math.floor(minutes / 1440), "day");
}

/** In the browser's time zone. Swedish happens to write dates as ISO 8601 does. */
export function time(ms: number): string {
  const date = new Date(ms);
  return ms < 0 || Number.isNaN(date.getTime()) ? UNKNOWN : date.toLocaleString("sv");
}

/** Null if any part is unknown. */
export function total(values: readonly (number | null)[]): number | null {
  return values.includes(null) ? null : values.reduce<number>((sum, value) => sum + value!, 0);
}
