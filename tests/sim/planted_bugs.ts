/** `deno task sim:planted` shows that the simulator can fail: it plants each bug in a copy of the source, and must find it. */
import { cpSync, symlinkSync } from "node:fs";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { tryRun } from "../../scripts/harness/command.ts";

const MAX_SEEDS = 500;

/** Each is one edit, or several where one guard would cover for another. */
const BUGS = {
  "ack before fsync": {
    file: "storage/log_sync.ts",
    good: "this.#requiredOffset = endOffset;",
    bad: "this.durableOffset = this.#requiredOffset = endOffset;",
  },
  "truncation to the high watermark": {
    file: "broker/replication/following.ts",
    good: "    for (let retryMs = FIRST_RETRY_MS;",
    bad: "    await partition.rewrite((log) => log.truncateTo(log.highWatermark)).catch(() => {});\n" +
      "    for (let retryMs = FIRST_RETRY_MS;",
  },
  "electing outside the ISR": {
    file: "broker/metadata/leadership.ts",
    good: "replicas.filter((id) => isr.includes(id) && draft.isAbleFor(state)(id));",
    bad: "replicas.filter((id) => draft.isAble(id));",
  },
  "an unsynced vote": {
    file: "storage/checked_file.ts",
    good: "  await disk.syncDirectory(directory);",
    bad: '  if (name !== "ballot") await disk.syncDirectory(directory);',
  },
  "a stale ISR change": {
    file: "broker/metadata/leadership.ts",
    good: "if (change?.partitionEpoch !== state.partitionEpoch) return state;",
    bad: "if (!change) return state;",
  },
  "an abort that is forgotten": {
    file: "storage/transactions.ts",
    good: "this.#aborted = [...snapshot?.aborted ?? []];",
    bad: "this.#aborted = [];",
  },
  "a decision that the next coordinator does not finish": {
    file: "broker/transactions/shard.ts",
    good: "for (const [id, { offset }] of this.#entries) this.#carryOut(id, offset);",
    bad: "for (const [id, { offset, ending }] of this.#entries) if (!ending) this.#carryOut(id, offset);",
  },
  "an uplink that does not look at the remote's progress again": {
    file: "broker/uplink/progress_topic.ts",
    good: "this.progress = cursor.progress.copy();",
    bad: "this.progress ??= cursor.progress.copy();",
  },
  "a sequence error behind a refusal for too few replicas": [{
    file: "broker/replication/partition.ts",
    good: "throw lacksReplicas && isRefusal(",
    bad: "throw false && isRefusal(",
  }, {
    file: "broker/kafka/handlers/produce.ts",
    good: "if (inherited && isRetriable(inherited)) {",
    bad: "if (false) {",
  }],
};

let missed = 0;
const bugs = Object.entries(BUGS).filter(([name]) => name.includes(Deno.args[0] ?? ""));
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

    const command = [
      Deno.execPath(),
      "run",
      "-A",
      "--node-modules-dir=manual",
      "tests/sim/main.ts",
      "1",
      `${MAX_SEEDS}`,
    ];
    const { stderr } = await tryRun(command, {
      cwd: copy,
      env: { SIM_STOP_AT_FIRST_FAILURE: "1", DENO_JOBS: "1" },
      timeoutMs: 1_800_000,
    });
    const violation = /^Seed \d+ at .*/m.exec(stderr)?.[0];
    console.log(`${name}: ${violation ?? `NOT FOUND in ${MAX_SEEDS} seeds ${stderr}`}`);
    if (!violation) missed++;
  } finally {
    Deno.removeSync(copy, { recursive: true });
  }
}
console.log(`${bugs.length - missed} passed, ${missed} failed`);
Deno.exit(missed > 0 ? 1 : 0);
