import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { loadConfig } from "../../../broker/config/mod.ts";
import { findSetting } from "../../../broker/config/settings.ts";

const page = readFileSync(new URL("../../../docs/from-kafka.md", import.meta.url), "utf8");

function keysUnder(heading) {
  const section = page.split("\n### ").find((text) => text.startsWith(`${heading}\n`));
  const keys = section.match(/^\| `[^|]+/gm).flatMap((cell) => cell.match(/[a-z][a-z.]+/g));
  assert.notEqual(keys.length, 0);
  return keys;
}

const noticeOf = (key) =>
  loadConfig({ set: { [key]: key === "process.roles" ? "broker,controller" : "1" } }).notices[0];

Deno.test("each server.properties key is treated as the page for Kafka's users says", () => {
  for (const key of keysUnder("Honoured")) assert.ok(findSetting(key), key);
  for (const key of keysUnder("Not needed")) assert.match(noticeOf(key), /does not need/, key);
  for (const key of keysUnder("Not supported")) assert.match(noticeOf(key), /does not support/, key);
  for (const key of keysUnder("Refused")) assert.throws(() => noticeOf(key), /Cannot honour/, key);
});
