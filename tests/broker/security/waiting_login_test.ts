import assert from "node:assert/strict";
import { MAX_FAILURES_PER_ADDRESS, MAX_FAILURES_PER_USER } from "../../../broker/security/login_limits.ts";
import { Site } from "../../sim/cluster/site.ts";
import { basic, logIn, setPassword, tryLogIn } from "../../support/sasl.ts";
import { ADMIN_PASSWORD, securedBroker } from "./support.ts";

const statusAt = async (box, name, password) => (await box.http("/cluster", { headers: basic(name, password) })).status;

/** After a power cut, only the first box is back. */
async function waitingSite(passwords) {
  const site = await Site.form(3, { settings: { "admin.password": ADMIN_PASSWORD } });
  const admin = await logIn(await site.boxes[0].connect(), "admin", ADMIN_PASSWORD);
  for (const [name, password] of Object.entries(passwords)) await setPassword(admin, name, password);
  for (const box of site.boxes) box.cutPower();
  site.boxes[0].start();
  await site.sleep(1000);
  return site;
}

Deno.test("right passwords that a waiting node cannot check lock nobody out once it is ready", async () => {
  const passwords = { till: "right", admin: "changed since the first start" };
  using site = await waitingSite(passwords);
  const [box, ...others] = site.boxes;
  for (const [name, password] of Object.entries(passwords)) {
    for (let i = 0; i <= MAX_FAILURES_PER_ADDRESS; i++) assert.equal(await statusAt(box, name, password), 503);
    for (let i = 0; i <= MAX_FAILURES_PER_USER; i++) {
      await assert.rejects(tryLogIn(await box.connect(), name, password));
    }
  }
  for (const other of others) other.start();
  await site.untilHealthy(20_000);
  for (const [name, password] of Object.entries(passwords)) {
    assert.equal((await box.http("/topics", { headers: basic(name, password) })).status, 200);
    await logIn(await box.connect(), name, password, { mechanism: "SCRAM-SHA-512" });
  }
});

Deno.test("a waiting node limits guesses at the configured password, and tells nothing of any other", async () => {
  using site = await waitingSite({ till: "right" });
  const [box] = site.boxes;
  const replyTo = (name, password) => box.http("/cluster", { headers: basic(name, password) });
  assert.deepEqual(await replyTo("till", "right"), await replyTo("till", "wrong"));
  assert.equal(await statusAt(box, "admin", ADMIN_PASSWORD), 200);
  for (let i = 0; i < MAX_FAILURES_PER_USER; i++) await statusAt(box, "admin", `guess ${i}`);
  assert.deepEqual(await replyTo("admin", ADMIN_PASSWORD), await replyTo("admin", "wrong"));
  await site.sleep(60_000);
  assert.equal(await statusAt(box, "admin", ADMIN_PASSWORD), 200);
});

Deno.test("passwords that were sent before the node knew of them work as soon as it does", async () => {
  using sim = await securedBroker();
  const names = Array.from({ length: MAX_FAILURES_PER_ADDRESS / MAX_FAILURES_PER_USER }, (_, i) => `till ${i}`);
  await setPassword(sim.client, names[0], "old");
  for (const name of names) {
    for (let i = 0; i < MAX_FAILURES_PER_USER; i++) assert(await tryLogIn(await sim.connect(), name, "new"));
  }
  for (const name of names) await setPassword(sim.client, name, "new");
  for (const name of names) await logIn(await sim.connect(), name, "new");
});
