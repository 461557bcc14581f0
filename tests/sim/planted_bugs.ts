/**
 * `deno task sim:planted [NAME [FIRST LAST]]` shows that the simulator can fail: it plants each bug whose name holds `NAME`
 * in a copy of the source, and must find it within those seeds.
 */
import { cpSync, symlinkSync } from "node:fs";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { tryRun } from "../../scripts/harness/command.ts";
import { BUGS } from "./bugs.ts";

const [part = "", first = "1", last = "500"] = Deno.args;
let missed = 0;
const bugs = Object.entries(BUGS).filter(([name]) => name.includes(part));
for (const [name, edits] of bugs) {
  const copy = Deno.makeTempDirSync({ prefix: "rivulet-planted-" });
  try {
    for (
      const path of ["deno.json", "deno.lock", "host", "protocol", "storage", "broker", "tests/sim", "tests/support"]
    ) {
      cpSync(`${PROJECT_ROOT}/${path}`, `${copy}/${path}`, { recursive: true });
    }
    symlinkSync(`${PROJECT_ROOT}/node_modules`, `${copy}/node_modules`);
    for (const { file, good, bad } of [edits].flat()) {
      const source = Deno.readTextFileSync(`${copy}/${file}`);
      if (!source.includes(good)) throw new Error(`${file} has changed, so "${name}" must be planted anew`);
      Deno.writeTextFileSync(`${copy}/${file}`, source.replace(good, bad));
    }

    const command = [Deno.execPath(), "run", "-A", "--node-modules-dir=manual", "tests/sim/main.ts", first, last];
    const { stderr } = await tryRun(command, {
      cwd: copy,
      env: { SIM_STOP_AT_FIRST_FAILURE: "1", DENO_JOBS: "1" },
      timeoutMs: 1_800_000,
    });
    const violation = /^Seed \d+ at .*/m.exec(stderr)?.[0];
    console.log(`${name}: ${violation ?? `NOT FOUND in seeds ${first} to ${last} ${stderr}`}`);
    if (!violation) missed++;
  } finally {
    Deno.removeSync(copy, { recursive: true });
  }
}
console.log(`${bugs.length - missed} passed, ${missed} failed`);
Deno.exit(missed > 0 ? 1 : 0);
