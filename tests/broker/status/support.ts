import assert from "node:assert/strict";

/** The samples of a page, by name and labels as written. */
export function samplesIn(text) {
  const lines = text.trimEnd().split("\n").filter((line) => !line.startsWith("#"));
  const pairs = lines.map((line) => [line.slice(0, line.lastIndexOf(" ")), Number(line.split(" ").at(-1))]);
  const samples = Object.fromEntries(pairs);
  assert.equal(Object.keys(samples).length, lines.length, "a series is there twice");
  return samples;
}

export async function metricsOf({ machine }) {
  const response = await machine.listeners.get(8082).respond(new Request("http://box/metrics"));
  assert.equal(response.status, 200);
  return samplesIn(await response.text());
}

/** Names are without `rivulet_`. A value of undefined says that the series must be missing. */
export function assertHas(samples, expected) {
  const found = Object.keys(expected).map((name) => [name, samples[`rivulet_${name}`]]);
  assert.deepEqual(Object.fromEntries(found), expected);
}
