import assert from "node:assert/strict";
import { httpOf } from "../http/support.ts";
import { SILENCE_MS, withCentre } from "./support.ts";

Deno.test("a centre's own route judges the sites as the command does, and gives its memory back", async () => {
  using site = await withCentre();
  const http = httpOf(site.centre.machine);
  assert.deepEqual([await http.get("/fleet"), (await http.get("/whoami")).has_fleet], [{ state: "off" }, false]);
  await site.addShop("shop-2");
  await (await site.addShop("shop-3")).stop();
  await site.sleep(SILENCE_MS);

  await http.get("/fleet"); // The first read of a log borrows a buffer that is kept.
  const { background } = site.centre.services.memory.shares;
  const { usedBytes } = background;
  const { sites, problems } = await http.get("/fleet");
  assert.equal(background.usedBytes, usedBytes);
  assert.deepEqual([sites.map(({ name, state }) => `${name} ${state}`), problems], [await site.states(), []]);
  assert.deepEqual(await site.states(), ["shop-3 silent", "shop-2 healthy"]);
  assert.equal((await http.get("/whoami")).has_fleet, true);
});
