/** Hints for names that do not exist. Whoever follows one must get what they asked for, so it keeps the meaning and the amount. */
import { convert, splitUnit } from "./units.ts";

/** Words that are a few letters apart, and never a slip for each other. */
const CONTRASTS = [
  "min max",
  "before after",
  "enable disable",
  "clean unclean",
  "keystore truststore",
  "earliest latest",
  "share consumer producer",
  "leader follower",
  "commit compact",
  "http https",
].map((words) => words.split(" "));

export interface Unknown {
  readonly name: string;
  /** Its value. A hint shows that only if it is a number, and in another unit. */
  readonly text: string;
  /** What it is called where it was given, if it is the name of a setting elsewhere. */
  readonly synonym?: string;
}

/** Ends a message about an unknown name with the one of `names` that was probably meant, if any is close. */
export function didYouMean(unknown: Unknown, names: Iterable<string>, spell = (name: string) => name): string {
  const typed = dotted(unknown.name);
  const from = splitUnit(typed).unit;
  const closest = closestTo(dotted(unknown.synonym ?? typed), names);
  const inUnits = closest.map((name) => ({ name, unit: splitUnit(name).unit }));
  if (inUnits.length === 0) return "";
  const same = inUnits.find(({ unit }) => unit === from);
  if (same) return `; did you mean ${spell(same.name)}?`;
  for (const { name, unit } of inUnits.toSorted((a, b) => (b.unit?.factor ?? 0) - (a.unit?.factor ?? 0))) {
    const amount = from && unit && convert(unknown.text.trim(), from, unit);
    if (amount !== undefined) return `; did you mean ${spell(name)}=${amount}?`;
  }
  const [{ name, unit }] = inUnits;
  return `; did you mean ${spell(name)}?${unit ? ` It is in ${unit.name}` : ""}`;
}

/** For a flag that takes the place of a mistyped one, with the same value. */
export function keepsMeaning(typed: string, suggested: string): boolean {
  const [a, b] = [dotted(typed), dotted(suggested)];
  const { unit } = splitUnit(a);
  return !isContrary(a, b) && (!unit || unit === splitUnit(b).unit);
}

function dotted(name: string): string {
  return name.toLowerCase().replace(/[_-]/g, ".");
}

/** Several if they are equally close, as are the names of one setting in different units. */
function closestTo(typed: string, names: Iterable<string>): string[] {
  const own = splitUnit(typed);
  let closest: string[] = [];
  let bound = Math.min(4, Math.floor(typed.length / 4));
  for (const name of names) {
    const other = splitUnit(name);
    const isConvertible = own.unit && own.unit.measures === other.unit?.measures;
    const [a, b] = isConvertible ? [own.stem, other.stem] : [typed, name];
    if (Math.abs(a.length - b.length) > bound || isContrary(typed, name)) continue;
    const distance = editDistance(a, b);
    // A time is not a size, unless one slip made it look so, as in bytes.pr.second.
    if (own.unit && other.unit && !isConvertible && distance > 1) continue;
    if (distance < bound) [closest, bound] = [[], distance];
    if (distance === bound) closest.push(name);
  }
  return closest;
}

function isContrary(a: string, b: string): boolean {
  const [words, others] = [new Set(a.split(".")), new Set(b.split("."))];
  const [lost, gained] = [words.difference(others), others.difference(words)];
  return CONTRASTS.some((set) => set.some((word) => lost.has(word)) && set.some((word) => gained.has(word)));
}

function editDistance(a: string, b: string): number {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + (a[i] === b[j] ? 0 : 1)));
    }
    above = row;
  }
  return above[b.length];
}
