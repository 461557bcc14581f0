import { concat } from "../../protocol/writer.ts";

/** Lengths and counts at their edges, as integers of each width and as varints. */
const EDGES = [
  "00",
  "01",
  "7f",
  "80",
  "ff",
  "7fff",
  "ffff",
  "00000000",
  "7fffffff",
  "80000000",
  "ffffffff",
  "ffffffff0f",
]
  .map((hex) => Uint8Array.fromHex(hex));
const ODD_VALUES = [null, true, 0, -1, 0.5, 2 ** 53, "", "__proto__", "\n", [], [null], {}, { toString: 0, bytes: 1 }];

/** A copy with up to three changes. Most keep the length, so that parsing goes on past them. */
export function mutate(random, original) {
  let bytes = Uint8Array.from(original);
  for (let changes = random.pick([1, 1, 2, 3]); changes > 0; changes--) {
    const at = random.integer(0, Math.max(0, bytes.length - 1));
    const splice = (removed, inserted) => concat([bytes.subarray(0, at), inserted, bytes.subarray(at + removed)]);
    const kind = random.integer(0, 11);
    if (kind < 3) bytes[at] ^= 1 << random.integer(0, 7);
    else if (kind < 5) bytes[at] += random.pick([-1, 1]);
    else if (kind < 6) bytes[at] = random.integer(0, 255);
    else if (kind < 9) bytes.set(random.pick(EDGES).subarray(0, bytes.length - at), at);
    else if (kind < 10) bytes = splice(random.integer(0, 4), random.bytes(random.integer(0, 4)));
    else if (kind < 11) bytes = splice(0, bytes.subarray(random.integer(0, at), at));
    else bytes = bytes.subarray(0, at);
  }
  return bytes;
}

/** A copy with one value, at any depth, replaced by one of the `choices` for it. */
export function mutateJson(random, json, choices = (_old) => ODD_VALUES) {
  const keys = Object.keys(typeof json === "object" && json || {});
  if (keys.length === 0 || random.chance(0.15)) return random.pick(choices(json));
  const key = random.pick(keys);
  const value = mutateJson(random, json[key], choices);
  return Array.isArray(json) ? json.with(key, value) : { ...json, [key]: value };
}

/** A copy with one value left out, or replaced by one of another type. */
export function misshape(random, json) {
  const typeOf = (value) => Object.prototype.toString.call(value);
  return mutateJson(random, json, (old) => [undefined, ...ODD_VALUES.filter((odd) => typeOf(odd) !== typeOf(old))]);
}

/** Whether `action` got to its end. An error of any class but the `refusals` is a crash. */
export async function isAccepted(refusals, action) {
  try {
    await action();
    return true;
  } catch (error) {
    if (!refusals.some((refusal) => error instanceof refusal)) throw error;
    return false;
  }
}
