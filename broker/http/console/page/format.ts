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

/** `2026-03-01 14:05:00 UTC+1`, in the browser's time zone. */
export function time(ms: number): string {
  const local = localTime(ms);
  return local === UNKNOWN ? UNKNOWN : `${local} ${zone(ms)}`;
}

/** The browser's offset from UTC at that moment, such as `UTC+5:30`. */
export function zone(ms = Date.now()): string {
  const ahead = -Math.round(new Date(ms).getTimezoneOffset());
  const [hours, minutes] = [Math.floor(Math.abs(ahead) / 60), Math.abs(ahead) % 60];
  if (ahead === 0) return "UTC";
  return `UTC${ahead > 0 ? "+" : "-"}${hours}${minutes > 0 ? `:${`${minutes}`.padStart(2, "0")}` : ""}`;
}

/** For where the zone is named nearby. Swedish happens to write dates as ISO 8601 does. */
export function localTime(ms: number): string {
  const date = new Date(ms);
  return ms < 0 || Number.isNaN(date.getTime()) ? UNKNOWN : date.toLocaleString("sv");
}

/** Null if any part is unknown. */
export function total(values: readonly (number | null)[]): number | null {
  return values.includes(null) ? null : values.reduce<number>((sum, value) => sum + value!, 0);
}
