/** Parsers for what flags and properties are given. `name` is how the user knows the one concerned. */
import { StartupError } from "../host/mod.ts";
import { quote } from "../protocol/errors.ts";

export type Parser<Value> = (text: string) => Value;

const INT_MAX = 2 ** 31 - 1;
/** As milliseconds these are early in 1970, and as seconds they are from 1973 on. */
const LIKELY_SECONDS = /^[1-9]\d{8,9}$/;
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function refuseValue(name: string, text: string, remedy: string): never {
  throw new StartupError(`${name}: Cannot use ${quote(text)}; ${remedy}`);
}

export function whole(name: string, min = 0, max = INT_MAX): Parser<number> {
  return (text) =>
    /^-?\d+$/.test(text) && Number(text) >= min && Number(text) <= max ? Number(text) : refuseValue(
      name,
      text,
      `give a whole number from ${min}${max < Number.MAX_SAFE_INTEGER ? ` to ${max}` : " up"}`,
    );
}

export function wholes(name: string, separator = ","): Parser<number[]> {
  return (text) => text.split(separator).map((part) => whole(name)(part.trim()));
}

export function choice<const Word extends string>(name: string, words: readonly Word[]): Parser<Word> {
  return (text) =>
    words.find((word) => word === text.toLowerCase()) ?? refuseValue(name, text, `give one of ${words.join(", ")}`);
}

export function truth(name: string): Parser<boolean> {
  return (text) => choice(name, ["true", "false"])(text) === "true";
}

/** As ListOffsets takes it: milliseconds since 1970, or -2 for the start and -1 for the end. */
export function time(name: string): Parser<number> {
  return (text) => {
    if (text === "earliest" || text === "-2") return -2;
    if (text === "latest" || text === "-1") return -1;
    if (LIKELY_SECONDS.test(text)) refuseValue(name, text, `that looks like seconds, so give ${text}000`);
    if (/^\d{1,15}$/.test(text)) return Number(text);
    const [, amount, unit] = /^(\d+)([smhd])$/.exec(text) ?? [];
    const timeMs = unit ? Date.now() - Number(amount) * UNIT_MS[unit] : dateMs(text);
    return Number.isNaN(timeMs)
      ? refuseValue(name, text, "give a time like 2030-01-31T08:00:00Z, an age like 15m, or milliseconds since 1970")
      : Math.max(0, timeMs);
  };
}

/** Like `time`, and takes what only Kafka's script for offsets does. With no tiered storage, every record is local. */
export function offsetTime(name: string): Parser<number> {
  return (text) => {
    if (text === "max-timestamp" || text === "-3") return -3;
    return time(name)(text === "earliest-local" || text === "-4" ? "earliest" : text);
  };
}

/** In milliseconds, from ISO 8601. */
export function duration(name: string): Parser<number> {
  return (text) => {
    try {
      const lengthMs = Math.round(Temporal.Duration.from(text).total("milliseconds"));
      if (lengthMs >= 0) return lengthMs;
    } catch {
      // Refused below.
    }
    return refuseValue(name, text, "give days, hours, minutes or seconds, like P1DT12H or PT15M");
  };
}

/** UTC unless it names a zone, as in Kafka's scripts. `Date.parse` would make a date of nearly anything. */
function dateMs(text: string): number {
  try {
    return /T.*[Z+-]| .*[Z+-]/i.test(text)
      ? Temporal.Instant.from(text).epochMilliseconds
      : Temporal.PlainDateTime.from(text).toZonedDateTime("UTC").epochMilliseconds;
  } catch {
    return NaN;
  }
}

/** The error does not show the text, which may be a password. */
export function keyAndValue(pair: string): [string, string] {
  const [, key, value] = /^\s*([^=]+?)\s*=(.*)$/s.exec(pair) ?? [];
  if (!key) throw new StartupError("Cannot tell a key from its value; write key=value");
  return [key, value];
}

/** A shell makes a tab hard to type, so `\t` stands for one. */
export function separator(name: string): Parser<string> {
  return (text) => text.replaceAll("\\t", "\t") || refuseValue(name, text, "give at least one character");
}
