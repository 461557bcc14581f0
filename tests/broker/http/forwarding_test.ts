import assert from "node:assert/strict";
import { loadConfig } from "../../../broker/config/mod.ts";
import { MAX_FAILURES_PER_USER } from "../../../broker/security/login_limits.ts";
import { realBroker } from "../../support/real.ts";
import { basic } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { aclOf, ADMIN_PASSWORD, securedBroker } from "../security/support.ts";

const PROXY = { host: "10.9.0.1", port: 1 };
const STRANGER = { host: "10.8.0.1", port: 1 };
const TRUST = { "http.proxy.addresses": "10.9.0.0/24,fd00::1" };
const STANDARD = { ...TRUST, "http.proxy.headers": "forwarded" };
const ADMIN = basic("admin", ADMIN_PASSWORD);
const SHOP = { "x-forwarded-host": "shop.example", "x-forwarded-proto": "https" };
const DIRECT = "http://localhost:8082";

Deno.test("the addresses that the broker gives out follow a trusted proxy's headers", async () => {
  for (
    const [settings, cases] of [
      [{}, [[SHOP, DIRECT]]],
      [TRUST, [
        [{}, DIRECT],
        [SHOP, "https://shop.example"],
        [SHOP, "https://shop.example", { host: "fd00::1", port: 1 }],
        [{ ...SHOP, "x-forwarded-prefix": "/a" }, DIRECT, STRANGER],
        [{ ...SHOP, "x-forwarded-port": "8443" }, "https://shop.example:8443"],
        [{ ...SHOP, "x-forwarded-host": "[fd00::2]:443" }, "https://[fd00::2]"],
        [{ ...SHOP, "x-forwarded-prefix": "/a/b/" }, "https://shop.example/a/b"],
        [{ ...SHOP, "x-forwarded-path": "/a/consumers/billing" }, "https://shop.example/a"],
        [{ ...SHOP, "x-forwarded-host": "made.up, shop.example" }, "https://shop.example"],
        [
          { ...SHOP, "x-forwarded-for": "192.0.2.1, 10.9.0.2", "x-forwarded-proto": "https, http" },
          "https://shop.example",
        ],
        [{ forwarded: "host=made.up" }, DIRECT],
        [{ "x-forwarded-proto": "mqtt" }, 400],
        [{ "x-forwarded-host": "a@b" }, 400],
        [{ ...SHOP, "x-forwarded-port": "70000" }, 400],
        [{ "x-forwarded-prefix": "a" }, 400],
      ]],
      [STANDARD, [
        [SHOP, DIRECT],
        [{ forwarded: "host=shop.example:443;proto=https" }, "https://shop.example"],
        [{ forwarded: 'host="made.up, For=192.0.2.1; Host="shop.example:81"' }, "http://shop.example:81"],
        [{ forwarded: 'for=192.0.2.1;host=shop.example, for="[fd00::1]:9";host=inner' }, "http://shop.example"],
      ]],
    ]
  ) {
    using sim = await securedBroker(settings);
    for (const [headers, expected, from = PROXY] of cases) {
      const reply = await sim.http("/consumers/billing", { method: "POST", headers: { ...ADMIN, ...headers } }, from);
      const { base_uri } = await reply.json();
      assert.equal(base_uri?.split("/consumers/billing/")[0] ?? reply.status, expected, JSON.stringify(headers));
    }
  }
});

Deno.test("an ACL's host is the last address that is not a trusted proxy's", async () => {
  for (
    const [settings, name, cases] of [
      [TRUST, "x-forwarded-for", [
        ["192.0.2.1", 200],
        ["::ffff:192.0.2.1", 200],
        ["192.0.2.1:5000", 200],
        ["192.0.2.9, 192.0.2.1, 10.9.0.2", 200],
        ["192.0.2.1, 192.0.2.9", 403],
        ["192.0.2.1, unknown", 403],
        ["192.0.2.1", 403, STRANGER],
      ]],
      [STANDARD, "forwarded", [
        ['for="192.0.2.1:5000"', 200],
        ['for=192.0.2.1;x=", for=192.0.2.9', 403],
        ["for=192.0.2.1, proto=https", 403],
      ]],
      [STANDARD, "x-forwarded-for", [["192.0.2.1", 403]]],
    ]
  ) {
    using sim = await securedBroker(settings);
    await sim.user("till");
    await sim.grant(aclOf("till", "Describe", "topic", "orders", { host: "192.0.2.1" }));
    for (const [value, status, from = PROXY] of cases) {
      const headers = { ...basic("till", "till"), [name]: value };
      assert.equal((await sim.http("/topics/orders", { headers }, from)).status, status, value);
    }
  }
});

Deno.test("failed logins count against the client, however its address is spelt, and not against the proxy", async () => {
  using sim = await securedBroker(TRUST);
  const statusOf = async (client, login) =>
    (await sim.http("/topics", { headers: { ...login, "x-forwarded-for": client } }, PROXY)).status;
  for (let i = 0; i < MAX_FAILURES_PER_USER; i++) await statusOf(`192.0.2.${i}, 2001:DB8:0::1`, basic("admin", "no"));
  assert.deepEqual([await statusOf("[2001:db8::1]:9", ADMIN), await statusOf("2001:db8::2", ADMIN)], [401, 200]);
});

Deno.test("behind a proxy, only pages from the public address may use the broker", async () => {
  using sim = await securedBroker(TRUST);
  for (
    const [origin, status, from = PROXY] of [
      ["https://shop.example", 200],
      ["http://shop.example", 403],
      ["https://other.example", 403],
      [DIRECT, 403],
      ["https://shop.example", 403, STRANGER],
    ]
  ) assert.equal((await sim.http("/topics", { headers: { ...ADMIN, ...SHOP, origin } }, from)).status, status, origin);
});

Deno.test("a proxy does not open a broker without logins to other machines, or to other names", async () => {
  const remote = { ...SHOP, "x-forwarded-for": "192.0.2.1" };
  const settings = { "http.proxy.addresses": "127.0.0.1", "http.allowed.hosts": "shop.example" };
  await using closed = await realBroker(settings);
  await using open = await realBroker({ ...settings, "allow.anonymous": true });
  for (
    const [broker, headers, expected] of [
      [closed, {}, /^\[\]/],
      [closed, remote, /allow.anonymous/],
      [closed, { "x-forwarded-for": "unknown" }, /allow.anonymous/],
      [open, remote, /^\[\]/],
      [open, { ...remote, "x-forwarded-host": "other.example" }, /http.allowed.hosts/],
    ]
  ) assert.match(await (await fetch(`${broker.httpUrl}/topics`, { headers })).text(), expected);
});

Deno.test("a page under a rebound name gains nothing by naming another", async () => {
  using sim = await simulateBroker({ settings: TRUST });
  const request = new Request("http://other.example/topics", { headers: { "x-forwarded-host": "localhost" } });
  assert.equal((await sim.machine.listeners.get(8082).respond(request, PROXY)).status, 403);
});

Deno.test("a proxy is named by its address, and not every address is one", () => {
  for (const [value, message] of [["proxy.example", /give an IP address/], ["0.0.0.0/0", /every address/]]) {
    assert.throws(() => loadConfig({ set: { "http.proxy.addresses": value } }), message);
  }
});
