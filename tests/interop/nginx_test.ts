/** Runs the configuration of docs/reverse-proxy.md, with other ports and files, and a lower limit on connections. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run } from "../../scripts/harness/processes.ts";
import { MAX_FAILURES_PER_USER } from "../../broker/security/login_limits.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";
import { eventually } from "./broker.ts";
import { interopTest } from "./toolchains.ts";

const PASSWORD = "behind the proxy";
const MAX_CONNECTIONS = 4;

async function brokerBehindNginx() {
  await using parts = new AsyncDisposableStack();
  const manual = Deno.readTextFileSync(join(PROJECT_ROOT, "docs/reverse-proxy.md"));
  const [, name, value] = /^```properties\n(.*)=(.*)/m.exec(manual);
  const broker = parts.use(await realBroker({ "admin.password": PASSWORD, [name]: value }));
  const { path } = parts.use(temporaryDirectory());
  const pem = join(path, "shop.pem");
  const issue = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop -keyout - -out -";
  Deno.writeTextFileSync(pem, (await run(issue.split(" "))).stdout);
  const probe = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const { port } = probe.addr;
  probe.close();
  const site = /^```nginx\n([^`]*)/m.exec(manual)[1]
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replaceAll("/etc/nginx/shop.pem", pem)
    .replace("http://127.0.0.1:8082", broker.httpUrl)
    .replace("limit_conn rivulet 100", `limit_conn rivulet ${MAX_CONNECTIONS}`);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${path};`);
  const config = `daemon off; master_process off; pid pid; events {} http { access_log off; ${
    folders.join(" ")
  }\n${site} }`;
  Deno.writeTextFileSync(join(path, "nginx.conf"), config);
  parts.use(new Deno.Command("nginx", { args: ["-p", path, "-c", "nginx.conf", "-e", "log"] }).spawn());
  await eventually(async () => (await Deno.connect({ hostname: "127.0.0.1", port })).close());
  const owned = parts.move();
  return { port, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

interopTest("the manual's nginx configuration", ["nginx", "openssl"], async (t) => {
  await using nginx = await brokerBehindNginx();
  const origin = `https://shop.example:${nginx.port}`;
  const open = (method, path, { headers, ...options } = {}) =>
    request({
      host: "127.0.0.1",
      port: nginx.port,
      method,
      path: `/rivulet${path}`,
      auth: `admin:${PASSWORD}`,
      headers: { host: `shop.example:${nginx.port}`, ...headers },
      rejectUnauthorized: false,
      agent: false,
      ...options,
    });
  const replyTo = async (outgoing) => (await once(outgoing, "response"))[0];
  const call = async (method, path, options = {}) => {
    const reply = await replyTo(open(method, path, options).end(options.body));
    return { status: reply.statusCode, headers: reply.headers, body: await text(reply) };
  };
  const EVENTS = { accept: "text/event-stream" };

  await t.step("gives out addresses that work, whatever the client claims", async () => {
    const headers = { "x-forwarded-host": "made.up", "x-forwarded-port": "1", "forwarded": "host=made.up" };
    const { base_uri } = JSON.parse((await call("POST", "/consumers/a%2Fb", { headers, body: '{"name":"one"}' })).body);
    assert.equal(base_uri, `${origin}/rivulet/consumers/a%2Fb/instances/one`);
    assert.equal((await call("DELETE", base_uri.split("/rivulet")[1])).status, 204);
    assert.deepEqual(JSON.parse((await call("GET", "/openapi.json")).body).servers, [{ url: `${origin}/rivulet` }]);
  });

  await t.step("serves the console, and takes writes from its page alone", async () => {
    assert.equal((await call("GET", "")).headers.location, `${origin}/rivulet/`);
    const files = (await call("GET", "/")).body.match(/(?<=(href|src)=")[^"]+/g);
    for (const file of files) assert.equal((await call("GET", `/${file}`)).status, 200, file);
    const statusFrom = async (origin) =>
      (await call("POST", "/topics", { headers: { origin }, body: '{"name":"orders"}' })).status;
    assert.deepEqual([await statusFrom("https://other.example"), await statusFrom(origin)], [403, 201]);
  });

  await t.step("passes a line to a tail and a long poll while its upload goes on", async () => {
    const tail = await replyTo(open("GET", "/topics/orders/records", { headers: EVENTS }).end());
    const poll = call("GET", "/topics/orders/records?timeout=60000");
    const upload = open("POST", "/topics/orders/records", { headers: { "content-type": "application/x-ndjson" } });
    upload.write('"first"\n');
    for await (const chunk of tail) if (`${chunk}`.includes('"first"')) break;
    assert.match((await poll).body, /"first"/);
    // More than nginx takes by default.
    const reply = await replyTo(upload.end(`"${"x".repeat(1000)}"\n`.repeat(2000)));
    assert.equal(JSON.parse(await text(reply)).stored, 2001);
  });

  await t.step("keeps one client's failed logins from the others", async () => {
    const guesser = { localAddress: "127.0.0.5" };
    for (let i = 0; i < MAX_FAILURES_PER_USER; i++) {
      await call("GET", "/topics", { ...guesser, auth: "admin:no", headers: { "x-forwarded-for": `192.0.2.${i}` } });
    }
    assert.match((await call("GET", "/topics", guesser)).body, /Too many logins/);
    assert.equal((await call("GET", "/topics")).status, 200);
  });

  await t.step("keeps one client's connections from the others", async () => {
    const hog = { localAddress: "127.0.0.6" };
    using tails = new DisposableStack();
    for (let i = 0; i < MAX_CONNECTIONS; i++) {
      const tail = await replyTo(open("GET", "/topics/orders/records?from=latest", { ...hog, headers: EVENTS }).end());
      tails.defer(() => tail.destroy());
    }
    assert.deepEqual([(await call("GET", "/topics", hog)).status, (await call("GET", "/topics")).status], [429, 200]);
  });
});
