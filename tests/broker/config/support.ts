import assert from "node:assert/strict";
import { loadConfig, parseProperties } from "../../../broker/config/mod.ts";

export function fixture(name) {
  return Deno.readTextFileSync(new URL(`fixtures/${name}.properties`, import.meta.url));
}

export async function load(text, sources = {}) {
  return loadConfig({ file: await parseProperties("server.properties", text), ...sources });
}

/** The message with which the start is refused. */
export async function refusal(text, sources = {}) {
  const error = await load(text, sources).then(() => assert.fail(`Accepted ${text}`), (error) => error);
  assert.equal(error.name, "StartupError", error.stack);
  assert.doesNotMatch(error.message, /\n/);
  return error.message;
}
