import assert from "node:assert/strict";
import { PAGE, withCurrentTables } from "../../../scripts/settings_page.ts";

Deno.test("docs/configuration.md lists the current settings", async () => {
  const page = await Deno.readTextFile(PAGE);
  assert.equal(page, withCurrentTables(page), "Run: deno run -A scripts/settings_page.ts");
});
