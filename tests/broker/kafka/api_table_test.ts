import assert from "node:assert/strict";
import { handlers } from "../../../broker/kafka/handlers.ts";

Deno.test("the manual lists exactly the APIs and versions that are served", async () => {
  const page = await Deno.readTextFile(new URL("../../../docs/compatibility.md", import.meta.url));
  const listed = Array.from(
    page.matchAll(/^\| (\d+) +\| (\w+) +\| (\d+) to (\d+) +\|$/gm),
    (row) => row.slice(1).join(),
  );
  const served = handlers.map(({ api }) => api).sort((a, b) => a.key - b.key);
  assert.deepEqual(listed, served.map((api) => [api.key, api.name, api.minVersion, api.maxVersion].join()));
});
