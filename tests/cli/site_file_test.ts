import assert from "node:assert/strict";
import { mock } from "node:test";
import { Mistakes } from "../../cli/site/mistakes.ts";
import { readSite } from "../../cli/site/site_file.ts";
import { Values } from "../../cli/site/values.ts";
import { decodeYaml, parseYaml } from "../../cli/site/yaml_tree.ts";

async function read(text) {
  const mistakes = new Mistakes("site.yaml");
  const values = new Values(mistakes, (name) => ({ SHOP: "12" })[name]);
  const site = await readSite(parseYaml(text, mistakes).root, "site.yaml", values, mistakes);
  mistakes.throwIfAny();
  return site;
}

async function mistakesIn(text) {
  const printed = mock.method(console, "error", () => {});
  try {
    await assert.rejects(read(text), /Nothing was changed/, text);
    return printed.mock.calls.map((call) => call.arguments[1]).join("\n");
  } finally {
    printed.mock.restore();
  }
}

Deno.test("a mistake in a site file is named with its line, and never with a password", async () => {
  const till = "users:\n  till:\n    ";
  for (
    const [text, line, problem] of [
      ["", 1, /empty/],
      ["# Only this\n", 1, /empty/],
      ["topics:\n", 1, /topics is empty/],
      ["topics: {}\n---\nusers: {}", 3, /second document/],
      ["topics:\n\ta:", 2, /tabs/],
      ["topics:\n  a:\n    partitions: 1\n   configs: {}", 4, /indent/],
      ["topic:\n  a:", 1, /did you mean topics\?/],
      ["topics:\n  a:\n    replicationFactor: 1", 3, /did you mean replication-factor\?/],
      ["topics:\n  a:\n  b:\n  a:", 4, /on line 2 already/],
      ["topics:\n  a12:\n  a${SHOP}:", 3, /on line 2 already/],
      ["topics:\n  - a", 2, /not a list/],
      ["topics:\n  a:\n    partitions: 010", 3, /octal/],
      ["topics:\n  a:\n    partitions: 1e3", 3, /whole number/],
      ["topics:\n  a:\n    partitions: 1.000", 3, /whole number/],
      ["topics:\n  a:\n    partitions:", 3, /has no value/],
      ["topics:\n  a: *nothing", 2, /No anchor/],
      ["topics: &all\n  a: *all", 2, /No anchor/],
      ["topics:\n  ${REGION}.a:", 2, /REGION is not set/],
      ["users:\n  till-{site}:", 2, /as \$\{site\.name\}/],
      ["acls:\n  - user: a\n    allow: Read\n    group: g-{site.name}", 4, /as \$\{site\.name\}/],
      ["topics:\n  $SHOP.a:", 2, /Write a variable as/],
      ["acls:\n  - user: a\n    allow: Read\n    topic: [${SHOP}]", 4, /needs quotes/],
      ["acls:\n  - user: *\n    allow: Read", 2, /quotes/],
      ["acls:\n  - user: “till”\n    allow: Read\n    topic: a", 2, /curly quote/],
      ["acls:\n  - user: a\n    allow: Wrote\n    topic: a", 3, /did you mean Write\?/],
      ["acls:\n  - user: a\n    allow: Read\n    cluster: no", 4, /cluster: true/],
      ["acls:\n  - user: a\n    allow: producer\n    group: a", 3, /A producer goes with/],
      ["quotas:\n  - producer_byte_rate: 5", 2, /needs a user/],
      ["users:\n  caf\uFFFD:", 2, /UTF-8/],
      ["users:\n  till: hunter2", 2, /indented lines/],
      ["users:\n  till: { password:hunter2 }", 2, /no key/],
      [`${till}password: hunter2`, 3, /does not belong in the file/],
      [`${till}password: \${UNSET_PASSWORD:-hunter2}`, 3, /does not belong in the file/],
      [`${till}password: *hunter2`, 3, /No anchor/],
      [`${till}password: !hunter2`, 3, /tag/],
      [`${till}password: |hunter2`, 3, /not valid YAML/],
      [`${till}password: \${UNSET_PASSWORD}`, 3, /Neither UNSET_PASSWORD nor UNSET_PASSWORD_FILE/],
      [`${till}password-file: no-such-file`, 3, /Cannot read the secret/],
    ]
  ) {
    const said = await mistakesIn(text);
    assert.match(said, new RegExp(`^site.yaml:${line}: .*${problem.source}`), text);
    assert.doesNotMatch(said, /hunter2/);
  }
});

Deno.test("a site file means the same however it was saved", async () => {
  const text = "topics:\n  no:\n    configs:\n      retention.ms: 9007199254740993 # café\n";
  const expected = await read(text);
  assert.deepEqual(expected.topics.map(({ name, configs }) => [name, configs.get("retention.ms")]), [
    ["no", { line: 4, text: "9007199254740993" }],
  ]);
  const utf16 = () => Buffer.from(`\uFEFF${text}`, "utf16le");
  const saved = [`\uFEFF${text}`, text.replaceAll("\n", "\r\n"), text.replaceAll("\n", "\r"), `${text}---\n`];
  for (
    const bytes of [...saved.map((text) => Buffer.from(text)), Buffer.from(text, "latin1"), utf16(), utf16().swap16()]
  ) {
    assert.deepEqual(await read(decodeYaml(bytes)), expected);
  }
});
