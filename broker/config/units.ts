/** The units that settings have in their names, and that people write after a number. */

export interface Unit {
  /** In words, and plural. */
  readonly name: string;
  readonly measures: "time" | "size";
  /** In milliseconds or bytes. */
  readonly factor: number;
  /** The ways to write it in a name. */
  readonly words: readonly string[];
  /** After a number it may also be this alone, since the setting tells minutes from megabytes. */
  readonly letter?: string;
}

const unit = (measures: Unit["measures"], factor: number, words: string, letter?: string): Unit => (
  { measures, factor, words: words.split(" "), name: words.split(" ")[0], letter }
);

/** Sizes are binary, as for the JVM and Docker. */
const UNITS = [
  unit("time", 1, "milliseconds millisecond millis msec ms"),
  unit("time", 1000, "seconds second secs sec", "s"),
  unit("time", 60_000, "minutes minute mins min", "m"),
  unit("time", 3_600_000, "hours hour hrs hr", "h"),
  unit("time", 86_400_000, "days day", "d"),
  unit("time", 604_800_000, "weeks week", "w"),
  unit("size", 1, "bytes byte", "b"),
  unit("size", 2 ** 10, "kilobytes kib kb ki", "k"),
  unit("size", 2 ** 20, "megabytes mib mb mi", "m"),
  unit("size", 2 ** 30, "gigabytes gib gb gi", "g"),
  unit("size", 2 ** 40, "terabytes tib tb ti", "t"),
];

const AMOUNT_WITH_UNIT = /^(\d+(?:\.\d+)?) *([a-z]+)$/;

/** Splits a name in lower case and with dots. The stem has a `*` where the unit was. */
export function splitUnit(name: string): { stem: string; unit?: Unit } {
  const [, before, word, rate = ""] = /^(.*?)([^.]*)(\.per\.sec(?:ond)?)?$/s.exec(name)!;
  const unit = UNITS.find(({ words }) => words.includes(word));
  return unit ? { stem: `${before}*${rate}`, unit } : { stem: name };
}

/** Undefined unless `text` is a number, and comes to a whole one. A negative one means "no limit" in any unit. */
export function convert(text: string, from: Unit, to: Unit): number | undefined {
  if (from.measures !== to.measures || !/^-?\d+(\.\d+)?$/.test(text)) return undefined;
  const amount = Number(text) < 0 ? Number(text) : Number((Number(text) * from.factor / to.factor).toPrecision(15));
  return Number.isSafeInteger(amount) ? amount : undefined;
}

/** What to write in place of a value like `128M` or `7d`. Undefined for any other mistake. */
export function remedyForUnit(name: string, text: string): string | undefined {
  const own = unitOf(name);
  if (!own || !AMOUNT_WITH_UNIT.test(text.trim().toLowerCase())) return undefined;
  return `the unit is ${own.name}, so give ${amountFor(name, text) ?? "a whole number of them"}`;
}

/** A value like `128M` or `7d`, in the unit of the setting `name`. Undefined if it comes to no whole number of those. */
export function amountFor(name: string, text: string): number | undefined {
  const own = unitOf(name);
  const [, amount, suffix] = AMOUNT_WITH_UNIT.exec(text.trim().toLowerCase()) ?? [];
  if (!own || !suffix) return undefined;
  const written = UNITS.find(({ measures, words, letter }) =>
    measures === own.measures && (letter === suffix || words.includes(suffix))
  );
  return written && convert(amount, written, own);
}

function unitOf(name: string): Unit | undefined {
  return splitUnit(name.replace(/buffer\.size$|\w+_byte_rate$/, "bytes")).unit;
}
