import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";

const inDocs = readdirSync(join(PROJECT_ROOT, "docs")).filter((name) => name.endsWith(".md"));
const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  "bench/results.md",
  ...inDocs.map((name) => `docs/${name}`),
];

const proseOf = (page) => readFileSync(join(PROJECT_ROOT, page), "utf8").replace(/^```[^]*?^```/gm, "");
const matchesIn = (page, pattern) => Array.from(proseOf(page).matchAll(pattern), ([, match]) => match);
const anchorsOf = (page) =>
  matchesIn(page, /^#+ (.*)/gm).map((heading) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));

Deno.test("every link in the manual leads to a file and a heading that exist", () => {
  const broken = PAGES.flatMap((page) =>
    matchesIn(page, /\]\((?!https?:)([^)]+)\)/g).filter((link) => {
      const [path, anchor] = link.split("#");
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(PROJECT_ROOT, target)) || anchor && !anchorsOf(target).includes(anchor);
    }).map((link) => `${page}: ${link}`)
  );
  assert.deepEqual(broken, []);
});

Deno.test("every source file that the manual names exists, from the root or from broker/", () => {
  const missing = PAGES.filter((page) => page !== "CHANGELOG.md").flatMap((page) =>
    matchesIn(page, /`([\w/]+\.ts)`/g)
      .filter((path) => !["", "broker"].some((folder) => existsSync(join(PROJECT_ROOT, folder, path))))
      .map((path) => `${page}: ${path}`)
  );
  assert.deepEqual(missing, []);
});
