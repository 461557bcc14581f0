/** A cgroup with a memory limit, made inside this process's own. Needs root. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const OWN_GROUPS = Deno.build.os === "linux" ? readFileSync("/proc/self/cgroup", "utf8") : "";
const V1_PATH = /^\d+:memory:(.*)$/m.exec(OWN_GROUPS)?.[1];
const PARENT = V1_PATH === undefined
  ? join("/sys/fs/cgroup", /^0::(.*)$/m.exec(OWN_GROUPS)?.[1] ?? "")
  : join("/sys/fs/cgroup/memory", V1_PATH);
const FILES = V1_PATH === undefined
  ? { limit: "memory.max", noSwap: "memory.swap.max", events: "memory.events" }
  : { limit: "memory.limit_in_bytes", noSwap: "memory.swappiness", events: "memory.oom_control" };

const SUBTREE_CONTROL = join(PARENT, "cgroup.subtree_control");
export const canLimitMemory = Deno.uid() === 0 &&
  (V1_PATH !== undefined || (existsSync(SUBTREE_CONTROL) && readFileSync(SUBTREE_CONTROL, "utf8").includes("memory")));

export class MemoryCgroup implements Disposable {
  readonly #path = join(PARENT, `rivulet-${crypto.randomUUID()}`);

  constructor(limitBytes) {
    Deno.mkdirSync(this.#path);
    Deno.writeTextFileSync(join(this.#path, FILES.limit), `${limitBytes}`);
    if (existsSync(join(this.#path, FILES.noSwap))) Deno.writeTextFileSync(join(this.#path, FILES.noSwap), "0");
  }

  /** The shell replaces itself with the command, so signals reach that. */
  inside(command) {
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', join(this.#path, "cgroup.procs"), ...command];
  }

  get killCount() {
    return Number(/^oom_kill (\d+)$/m.exec(readFileSync(join(this.#path, FILES.events), "utf8"))[1]);
  }

  /** Its processes must have ended. */
  [Symbol.dispose]() {
    Deno.removeSync(this.#path);
  }
}
