import assert from "node:assert/strict";
import { dialAny } from "../../host/deno/dial.ts";
import { Resolver } from "../../host/deno/resolver.ts";
import { tryRun } from "../../scripts/harness/processes.ts";
import { errnoError } from "../sim/drive.ts";
import { World } from "../sim/world.ts";
import { temporaryDirectory } from "../support/real.ts";

const hasCompiler = await tryRun(["gcc", "--version"]).then(({ code }) => code === 0, () => false);
const NEVER = new AbortController().signal;

function clockOf(world) {
  return world.addMachine("a").spawn().host.clock;
}

Deno.test("real look-ups hold up no sync, and TLS still checks the name", {
  ignore: !hasCompiler && !Deno.env.has("CI"),
}, async () => {
  using directory = temporaryDirectory();
  const library = `${directory.path}/slow_dns.so`;
  const source = `${import.meta.dirname}/../support/slow_dns.c`;
  const built = await tryRun(["gcc", "-shared", "-fPIC", "-o", library, source, "-ldl"]);
  assert.equal(built.code, 0, built.stderr);
  const { code, stderr } = await tryRun([Deno.execPath(), "run", "-A", `${import.meta.dirname}/dns_process.ts`], {
    env: { LD_PRELOAD: library, NAMESERVER_FILE: `${directory.path}/answer` },
    timeoutMs: 60_000,
  });
  assert.equal(code, 0, stderr);
});

Deno.test("callers share one look-up for each name, and only four run at once", async () => {
  using world = new World();
  const asked = [];
  const resolver = new Resolver(clockOf(world), async (name) => {
    asked.push(name);
    await world.sleep(5100);
    return ["10.0.0.1"];
  });
  const answers = Promise.all([..."aabbccddeeff"].map((name) => resolver.resolve(name, NEVER)));
  await world.sleep(5000);
  assert.deepEqual(asked, [..."abcd"]);
  assert.equal((await answers).length, 12);
  assert.deepEqual(asked, [..."abcdef"]);
});

Deno.test("a name is reported until it resolves again, or nobody wants it any more", async () => {
  using world = new World();
  const known = new Set();
  const resolver = new Resolver(
    clockOf(world),
    (name) => known.has(name) ? Promise.resolve(["10.0.0.1"]) : Promise.reject(errnoError("ENOTFOUND", name)),
  );
  const unresolved = () => resolver.unresolvedNames().map(({ name }) => name).join();
  for (const name of "ab") await assert.rejects(resolver.resolve(name, NEVER), /does not resolve \(ENOTFOUND\)/);
  assert.equal(unresolved(), "a,b");
  known.add("a");
  await world.until("the name to resolve", () => unresolved() === "b", 6000);
  await world.until("the other to be forgotten", () => unresolved() === "", 120_000);
});

Deno.test("silent addresses keep none after them from being tried, and a refusal counts only if all refuse", async () => {
  using world = new World();
  const clock = clockOf(world);
  const connect = (address, signal) =>
    new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      if (address === "open") resolve({ address });
      else if (address !== "silent") reject(errnoError(address, "port"));
    });
  const dial = (...addresses) => {
    const timeout = new AbortController();
    clock.after(1000, () => timeout.abort(errnoError("ETIMEDOUT", "port")));
    return dialAny(clock, addresses, { timeoutMs: 1000, signal: timeout.signal }, connect);
  };
  assert.deepEqual(await dial(...Array(7).fill("silent"), "open"), { address: "open" });
  await assert.rejects(dial("ECONNREFUSED", "silent"), { code: "ETIMEDOUT" });
  await assert.rejects(dial("ECONNREFUSED", "EHOSTUNREACH"), { code: "EHOSTUNREACH" });
  await assert.rejects(dial("ENETUNREACH", "ECONNREFUSED"), { code: "ECONNREFUSED" });
});
