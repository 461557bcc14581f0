import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export { mavenJars } from "../../scripts/harness/maven.ts";

function isInstalled(program) {
  return Deno.env.get("PATH").split(delimiter).some((directory) => existsSync(join(directory, program)));
}

/** A test that needs programs on PATH. Without one of them it is skipped by name, except in CI, where it fails. */
export function interopTest(name, needs, fn) {
  const missing = [...new Set(needs)].filter((program) => !isInstalled(program)).join(", ");
  if (!missing) return Deno.test(name, fn);

  Deno.test(`${name} (needs ${missing})`, { ignore: !Deno.env.get("CI") }, () => {
    throw new Error(`Cannot run this test in CI: install ${missing}`);
  });
}
