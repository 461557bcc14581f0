import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import kafkajs from "kafkajs";
import config from "../../deno.json" with { type: "json" };
import manifest from "../../package.json" with { type: "json" };
import { RELEASE } from "../../broker/base/release.ts";
import { bundleProgram, packageBundle } from "../../scripts/compile/build.ts";
import { V8_FLAGS } from "../../scripts/compile/runtime_flags.ts";
import { TARGETS } from "../../scripts/compile/targets.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/brokers.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run, tryRun } from "../../scripts/harness/command.ts";

/** All that the self-extracting form may expect of a machine. */
const SYSTEM_TOOLS = ["chmod", "gzip", "head", "id", "mkdir", "mktemp", "mv", "rm", "sync", "tail"];

Deno.test("deno task start gives V8 the same flags as the executable", () => {
  assert.equal(/--v8-flags=(\S+)/.exec(config.tasks.start)?.[1], V8_FLAGS.join(","));
});

Deno.test("the npm package has the program's version and one release of Deno, and cannot be published", () => {
  assert.equal(manifest.version, RELEASE);
  assert.equal(manifest.private, true);
  const [, release] = / deno@(\S+) /.exec(manifest.scripts.prepare);
  assert.deepEqual(Object.values(manifest.optionalDependencies), [release, release]);
  // Deno would install these into every clone, and record them in deno.lock.
  assert.equal(manifest.dependencies ?? manifest.devDependencies, undefined);
});

Deno.test("deno task compile takes Deno's names for its targets, and fails in one line", async () => {
  const compile = (target) =>
    tryRun([Deno.execPath(), "run", "-qA", "scripts/compile.ts", "--target", target, "/dev/null/rivulet"], {
      cwd: PROJECT_ROOT,
    });
  assert.match((await compile("x86_64-apple-darwin")).stderr, /^.*Give x86_64 or aarch64\.\n$/);
  const { code, stderr } = await compile("aarch64-unknown-linux-gnu");
  assert.equal(code, 1);
  assert.match(stderr, /^Cannot build \/dev\/null\/rivulet: .*\n$/);
});

Deno.test("serve raises its own open-file limit", { ignore: Deno.build.os !== "linux" }, async () => {
  // `deno run` has raised it already. This puts it back to where a compiled executable would find it.
  const lower = `new Deno.Command("prlimit", { args: ["--pid", Deno.pid, "--nofile=256:"] }).outputSync().success`;
  const preload = `data:text/javascript,${encodeURIComponent(`if (!${lower}) Deno.exit(1)`)}`;
  const command = ["prlimit", "--nofile=900", ...RIVULET_FROM_SOURCE.toSpliced(2, 0, "--preload", preload)];
  await using broker = await startRivulet({ command });
  assert.match(readFileSync(`/proc/${broker.pid}/limits`, "utf8"), /^Max open files +900 +900 /m);
});

Deno.test("the executable", { ignore: Deno.build.os !== "linux" }, async (t) => {
  await using cleanup = new AsyncDisposableStack();
  const root = cleanup.adopt(await Deno.makeTempDir(), (path) => Deno.remove(path, { recursive: true }));
  const newFolder = () => Deno.makeTempDirSync({ dir: root, prefix: "a folder " });
  const bundle = await bundleProgram(newFolder());
  const executable = join(newFolder(), "rivulet");

  const tools = newFolder();
  for (const tool of SYSTEM_TOOLS) {
    symlinkSync((await run(["sh", "-c", `command -v ${tool}`])).stdout.trim(), join(tools, tool));
  }
  const home = newFolder();
  const cache = join(home, ".cache", "rivulet");
  const rivulet = ({ file = executable, cwd = newFolder(), variables = [`HOME=${home}`] } = {}) => {
    return ["env", "-i", "-C", cwd, `PATH=${tools}`, ...variables, file];
  };

  await t.step(
    "keeps every `using`, which a minifier of statements would drop",
    async () => {
      const plain = join(newFolder(), "plain.mjs");
      await run([Deno.execPath(), "bundle", "--output", plain, "main.ts"], { cwd: PROJECT_ROOT });
      assert.equal(countUsings(bundle), countUsings(plain));
    },
  );

  await t.step("leaves out zod's translations, which `import { z }` brings in at 3 MB of memory", () => {
    assert.equal(readFileSync(bundle, "utf8").includes("Entrada inv"), false);
  });

  await t.step("deno compile accepts the bundle", async () => {
    // Deno stands in for the base runtime. The result cannot run, but every check and the embedding take place.
    const output = join(newFolder(), "rivulet");
    assert.deepEqual(await packageBundle(bundle, output, { env: { DENORT_BIN: Deno.execPath() } }), {
      form: "compiled",
    });
    assert.ok(readFileSync(output).includes(readFileSync(bundle)));
    // With a key, it would load code from a file in the shared temporary directory.
    assert.ok(readFileSync(output).includes('"code_cache_key":null'));
  });

  await t.step("is not written when deno compile fails for any reason but the download", async () => {
    const [broken, output] = [join(newFolder(), "broken.mjs"), join(newFolder(), "rivulet")];
    writeFileSync(broken, `import "./missing.mjs";`);
    await assert.rejects(packageBundle(broken, output, { env: { DENORT_BIN: Deno.execPath() } }), /Module not found/);
    await assert.rejects(
      packageBundle(bundle, output, { env: { DENORT_BIN: join(root, "missing") } }),
      /Could not find denort/,
    );
    assert.equal(existsSync(output), false);
  });

  await t.step("is self-extracting when the base runtime cannot be downloaded", async () => {
    await using proxy = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => {
      return new Response(null, { status: 403 });
    });
    const offline = { DENO_DIR: newFolder(), HTTPS_PROXY: `http://127.0.0.1:${proxy.addr.port}`, NO_PROXY: "" };
    for (const target of TARGETS) {
      const refused = packageBundle(bundle, executable, { env: offline, fallback: false, target });
      await assert.rejects(refused, new RegExp(`denort-${target}-unknown-linux-gnu`));
    }
    assert.equal(existsSync(executable), false);

    const packaging = await packageBundle(bundle, executable, { env: offline });
    assert.equal(packaging.form, "self-extracting");
    assert.match(packaging.downloadFailure, /denort/);
  });

  await t.step("unpacks into one private directory when first started three times at once", async () => {
    const results = await Promise.all([1, 2, 3].map(() => run([...rivulet(), "--help"])));
    for (const { stdout } of results) assert.match(stdout, /serve/);
    const [unpacked, ...leftovers] = readdirSync(cache);
    assert.deepEqual(leftovers, []);
    assert.deepEqual(readdirSync(join(cache, unpacked)).sort(), ["deno-cache", "rivulet", "rivulet.mjs"]);
    assert.equal(statSync(cache).mode & 0o777, 0o700);
  });

  await t.step("serves Kafka and HTTP from an empty folder without Deno, and stops on SIGTERM", async () => {
    const cwd = newFolder();
    await using broker = await startRivulet({ command: rivulet({ cwd }) });
    assert.equal(await sendAndReceiveInGzip(broker.bootstrapServers, "21.5 °C"), "21.5 °C");
    assert.match(await (await fetch(`${broker.httpUrl}/topics`)).text(), /readings/);
    assert.match(await (await fetch(`${broker.httpUrl}/console/main.ts`)).text(), /function Console\(\) +\{/);
    assert.equal((await broker.stop()).code, 0);
    assert.deepEqual(readdirSync(cwd), []);
  });

  await t.step("ignores the Deno and npm settings around it", async () => {
    const cwd = newFolder();
    for (const folder of [cwd, home]) {
      for (const name of ["deno.json", "deno.lock", "package.json"]) writeFileSync(join(folder, name), "not JSON");
    }
    const command = rivulet({ cwd, variables: [`HOME=${home}`, "DENO_V8_FLAGS=--no-such-flag"] });
    const { stdout, stderr } = await run([...command, "--help"]);
    assert.match(stdout, /serve/);
    assert.equal(stderr, "");
  });

  await t.step("passes on arguments and the exit code unchanged", async () => {
    const { code, stderr } = await tryRun([...rivulet(), "two  words *"]);
    assert.notEqual(code, 0);
    assert.match(stderr, /two {2}words \*/);
  });

  await t.step("removes other builds and unfinished unpackings, but none that runs, and nothing else", async () => {
    const [current] = readdirSync(cache).filter((name) => /^[\da-f]{32}$/.test(name));
    const [idle, locked, running] = ["a", "b", "c"].map((letter) => join(cache, letter.repeat(32)));
    const [unfinished, foreign] = [join(cache, "unpacking.123456"), join(cache, "d".repeat(32))];
    for (const folder of [idle, locked, running, unfinished, foreign]) Deno.mkdirSync(folder);
    for (const folder of [idle, locked, running]) {
      Deno.copyFileSync("/bin/sh", join(folder, "rivulet"));
      writeFileSync(join(folder, "rivulet.mjs"), "");
    }
    const withFlock = rivulet({ variables: [`HOME=${home}`, `PATH=${Deno.env.get("PATH")}`] });
    const remaining = async () => {
      await run([...withFlock, "--version"]);
      return [idle, locked, running, unfinished, foreign].filter(existsSync);
    };
    {
      using lock = Deno.openSync(locked);
      lock.lockSync();
      await using old = new Deno.Command(join(running, "rivulet"), { stdin: "piped" }).spawn();
      assert.deepEqual(await remaining(), [locked, running, foreign]);
      await old.stdin.close();
    }
    assert.deepEqual(await remaining(), [foreign]);

    await using _broker = await startRivulet({ command: withFlock });
    using build = Deno.openSync(join(cache, current));
    assert.equal(build.tryLockSync(true), false);
  });

  await t.step("refuses a directory that somebody else could have planted", async () => {
    const temporary = newFolder();
    symlinkSync(cache, join(temporary, `rivulet-${Deno.uid()}`));
    const { code, stderr } = await tryRun([...rivulet({ variables: [`TMPDIR=${temporary}`] }), "--help"]);
    assert.equal(code, 1);
    assert.match(stderr, /^Cannot unpack Rivulet into .*: it is a link or another user's/);
  });

  await t.step("unpacks nothing from an incomplete copy", async () => {
    const [file, cacheHome] = [join(newFolder(), "rivulet"), newFolder()];
    writeFileSync(file, readFileSync(executable).subarray(0, -1000), { mode: 0o755 });
    const { code, stderr } = await tryRun([...rivulet({ file, variables: [`XDG_CACHE_HOME=${cacheHome}`] }), "--help"]);
    assert.equal(code, 1);
    assert.match(stderr, /this file was copied whole/);
    assert.deepEqual(readdirSync(join(cacheHome, "rivulet")), []);
  });
});

const countUsings = (path) => readFileSync(path, "utf8").match(/\busing [\w$]+ ?=/g).length;

async function sendAndReceiveInGzip(bootstrapServers, value) {
  const kafka = new kafkajs.Kafka({ brokers: [bootstrapServers], logLevel: kafkajs.logLevel.NOTHING });
  await using connections = new AsyncDisposableStack();
  const producer = connections.adopt(kafka.producer(), (client) => client.disconnect());
  await producer.connect();
  await producer.send({ topic: "readings", compression: kafkajs.CompressionTypes.GZIP, messages: [{ value }] });

  const reader = kafka.consumer({ groupId: "reader", maxWaitTimeInMs: 50 });
  const consumer = connections.adopt(reader, (client) => client.disconnect());
  const received = Promise.withResolvers();
  consumer.on(consumer.events.CRASH, ({ payload }) => received.reject(payload.error));
  await consumer.subscribe({ topic: "readings", fromBeginning: true });
  await consumer.run({ eachMessage: ({ message }) => received.resolve(message.value.toString()) });
  return await received.promise;
}
