import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startBroker } from "../../mod.ts";
import { commandsAt, fails, findsProblems } from "./support.ts";

Deno.test("fleet status shows a site in three forms, and exits with 2 once none is left", async () => {
  await using centre = await startBroker();
  const { attempt, run, json } = commandsAt(centre);
  const settings = {
    "site.name": "shop-1",
    "uplink.bootstrap.servers": centre.bootstrapServers,
    "uplink.topics": "orders",
  };
  await using shop = await startBroker({ settings });
  for (let tries = 0; (await (await fetch(`${shop.httpUrl}/cluster`)).json()).heartbeat.ageMs === null; tries++) {
    assert(tries < 1000, "No heartbeat arrived");
    await sleep(20);
  }
  await shop.stop();

  assert.match(
    await run("fleet status"),
    /^1 site: 1 healthy.\n\nSITE .*\nshop-1 +healthy +\d+ s ago +[\d.]+ +1\/1 +\d+% /,
  );
  assert.deepEqual((await json("fleet status")).sites.map(({ name }) => name), ["shop-1"]);
  assert.match(await run("fleet status --prometheus"), /^rivulet_fleet_site_healthy\{site="shop-1",id="[\w-]+"\} 1$/m);
  await fails(attempt("fleet forget shop-1 shop-2"), /^Nothing was changed: .* site "shop-2"/);
  assert.equal(await run("fleet forget shop-1"), 'Forgot site "shop-1".\n');
  assert.match(await findsProblems(attempt("fleet status")), /^No site has written to __rivulet_fleet/);
});
