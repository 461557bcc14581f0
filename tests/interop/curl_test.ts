/** Runs the manual's curl examples as they stand. A `json` block after one is what it must print; "…" matches anything. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { realBroker, temporaryDirectory } from "../support/real.ts";

function examplesIn(page) {
  const blocks = Deno.readTextFileSync(join(PROJECT_ROOT, page)).matchAll(
    /^```sh\n([^]*?)^```\n(?:\n```json\n([^]*?)^```)?/gm,
  );
  return Array.from(blocks, ([, script, printed]) => ({ script, printed })).filter(({ script }) =>
    /\bcurl /.test(script)
  );
}

function withGapsFilled(expected, actual) {
  if (expected === "…") return actual;
  if (typeof expected !== "object" || expected === null) return expected;
  if (Array.isArray(expected)) return expected.map((item, at) => withGapsFilled(item, actual?.[at]));
  const named = Object.entries(expected).filter(([name]) => name !== "…");
  return {
    ..."…" in expected && actual,
    ...Object.fromEntries(named.map(([name, it]) => [name, withGapsFilled(it, actual?.[name])])),
  };
}

async function run(script, cwd) {
  const prelude = `set -eo pipefail; curl() { command curl -sS --fail-with-body --noproxy '*' --max-time 30 "$@"; }\n`;
  const { success, stdout, stderr } = await new Deno.Command("bash", { args: ["-c", prelude + script], cwd }).output();
  const [output, complaint] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  assert(success, `${script}${output}${complaint}`);
  return output;
}

// The examples in security.md need its set-up.
const pages = ["README.md", ...Array.from(Deno.readDirSync(join(PROJECT_ROOT, "docs")), ({ name }) => `docs/${name}`)]
  .filter((page) => page.endsWith(".md") && page !== "docs/security.md" && examplesIn(page).length > 0);

for (const page of pages) {
  Deno.test(`the curl examples of ${page} do what it says`, async () => {
    await using broker = await realBroker();
    using directory = temporaryDirectory();
    for (const { script, printed } of examplesIn(page)) {
      const output = await run(script.replaceAll("localhost:8082", new URL(broker.httpUrl).host), directory.path);
      if (printed) assert.deepEqual(JSON.parse(output), withGapsFilled(JSON.parse(printed), JSON.parse(output)));
    }
  });
}

Deno.test("the curl examples of docs/security.md log in, without TLS and with the certificates that it makes", async () => {
  using directory = temporaryDirectory();
  const manual = Deno.readTextFileSync(join(PROJECT_ROOT, "docs/security.md"));
  await run(/^umask 077\n[^`]*/m.exec(manual)[0], directory.path);
  const examples = manual.match(/^curl .*/gm);
  assert(examples.length >= 2);
  for (const example of examples) {
    const tls = example.includes("https:") && { "ssl.keystore.location": join(directory.path, "box.pem") };
    await using broker = await realBroker({ "host": "0.0.0.0", "admin.password": "hunter2", ...tls });
    const script = `${example.replace("…", "hunter2")} --connect-to box:8082:127.0.0.1:${new URL(broker.httpUrl).port}`;
    assert.equal(await run(script, directory.path), "[]\n");
  }
});
