/** A small Debian, and a real systemd that boots it under systemd-nspawn on a box of a `Lan`. Needs root. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cachedDirectory } from "../../scripts/harness/cache.ts";
import { Process, run, tryRun } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { until } from "./until.ts";

const DEBOOTSTRAP = ["debootstrap", "--variant=minbase", "--include=systemd,dbus", "bookworm"];

/** The root of its file system, which must not be changed. */
export async function debianRoot() {
  const build = (directory) => run([...DEBOOTSTRAP, join(directory, "root")], { timeoutMs: 900_000 });
  return join(await cachedDirectory("debian", DEBOOTSTRAP, build), "root");
}

export class SystemdMachine implements AsyncDisposable {
  #cleanup = new AsyncDisposableStack();
  #nspawn;
  #initPid;

  private constructor(readonly box) {}

  static async on(box) {
    const machine = new SystemdMachine(box);
    await using cleanup = new AsyncDisposableStack();
    cleanup.use(machine);
    machine.root = join(await temporaryDirectory(machine.#cleanup), "root");
    await run(["cp", "-a", await debianRoot(), machine.root], { timeoutMs: 300_000 });
    machine.cgroups = ownCgroups(machine.#cleanup);
    await machine.boot();
    cleanup.move();
    return machine;
  }

  async boot() {
    const enter = this.cgroups.map((path) => `echo $$ > ${path}/cgroup.procs`).join(" && ");
    // systemd-nspawn keeps its own state under /run, so it gets a private one.
    const script = `${enter} && mount -t tmpfs none /run && exec "$@"`;
    const nspawn = ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=pipe", "-D", this.root];
    const flags = ["--link-journal=no", "--resolv-conf=off"];
    this.#nspawn = new Process(this.box.inside(["unshare", "--mount", "sh", "-c", script, "-", ...nspawn, ...flags]));
    const commandOf = (pid) => tryRead(`/proc/${pid}/comm`);
    const children = () => tryRead(`/proc/${this.#nspawn.pid}/task/${this.#nspawn.pid}/children`).split(" ");
    this.#initPid = await this.#nspawn.until("systemd", () => children().find((pid) => commandOf(pid) === "systemd"));
    await until(
      "the boot",
      async () => /running|degraded/.test((await this.try("systemctl is-system-running")).stdout),
      100,
    );
  }

  /** systemd-nspawn takes SIGTERM for the power button. */
  async shutDown() {
    this.#nspawn?.signal("SIGTERM");
    await this.#nspawn?.wait();
    // A cgroup that has children may be closed to processes.
    for (const path of this.cgroups ?? []) removeCgroupsIn(path);
  }

  /** Runs a shell script as the machine's root, and returns what it printed. */
  async sh(script) {
    return (await run(this.#inside(script))).stdout.trim();
  }

  try(script) {
    return tryRun(this.#inside(script));
  }

  async [Symbol.asyncDispose]() {
    await using _ = this.#cleanup;
    await this.shutDown();
  }

  #inside(script) {
    const environment = ["env", "-i", "HOME=/root", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"];
    return ["nsenter", "--target", this.#initPid, "--all", ...environment, "sh", "-ec", script];
  }
}

/** A new cgroup inside this process's own, in each hierarchy in which systemd keeps track of its services. */
function ownCgroups(cleanup) {
  const own = tryRead("/proc/self/cgroup");
  const [unified, named] = [/^0::(.*)$/m, /^\d+:name=systemd:(.*)$/m].map((pattern) => pattern.exec(own)?.[1] ?? "");
  const parents = existsSync("/sys/fs/cgroup/cgroup.procs") ? [unified] : [`systemd${named}`, `unified${unified}`];
  const name = `rivulet-${crypto.randomUUID()}`;
  return parents.map((parent) => join("/sys/fs/cgroup", parent)).filter(existsSync).map((parent) => {
    Deno.mkdirSync(join(parent, name));
    return cleanup.adopt(join(parent, name), (path) => Deno.removeSync(path));
  });
}

function removeCgroupsIn(path) {
  for (const { name } of readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory())) {
    removeCgroupsIn(join(path, name));
    Deno.removeSync(join(path, name));
  }
}

function tryRead(path) {
  try {
    return readFileSync(path, "utf8").trim();
  } catch {
    return "";
  }
}
