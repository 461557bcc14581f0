/** The systemd unit and the container, by the steps of docs/install.md. */
import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { RELEASE } from "../../broker/base/release.ts";
import { buildExecutable } from "../../scripts/compile/build.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { freePort, run } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { debianRoot, SystemdMachine } from "./debian.ts";
import { siteTest } from "./site.ts";
import { until } from "./until.ts";

const PASSWORD = "the password of this shop";
/** The unit makes a forbidden system call fail, which could go unnoticed. */
const FATAL_FILTER = "SystemCallErrorNumber=kill";
/** The same file serves both. */
const variablesFor = (expect) =>
  `RIVULET_HOST=0.0.0.0\nRIVULET_CLUSTER=shop-12\nRIVULET_CLUSTER_SECRET=${"s".repeat(24)}\nRIVULET_EXPECT=${expect}\n`;

async function executableIn(cleanup) {
  const path = join(await temporaryDirectory(cleanup), "rivulet");
  // A proxy that is not there makes it the self-extracting form, which asks more of its surroundings.
  await buildExecutable(path, { env: { HTTPS_PROXY: `http://127.0.0.1:${freePort()}`, NO_PROXY: "" } });
  return path;
}

siteTest("the unit runs under systemd", ["systemd-nspawn", "debootstrap"], async (site) => {
  await using cleanup = new AsyncDisposableStack();
  const executable = await executableIn(cleanup);
  const machines = [];
  for (const box of await site.addBoxes(2)) machines.push(cleanup.use(await SystemdMachine.on(box)));
  const [first, second] = machines;
  const asAdmin = `export RIVULET_ADMIN_PASSWORD='${PASSWORD}';`;
  const untilHealthy = (machine) =>
    until("a healthy node", async () => (await machine.try(`${asAdmin} rivulet cluster status`)).code === 0, 200)
      .catch(async (cause) => {
        throw new Error(`${cause.message}\n${await log(machine)}`, { cause });
      });
  const show = (property) => first.sh(`systemctl show rivulet --value --property ${property}`);
  const log = (machine) => machine.sh("journalctl --sync; journalctl -u rivulet -o cat");
  const records = () => first.sh(`${asAdmin} rivulet consume orders --from-beginning --exit-at-end`);

  for (const machine of machines) {
    copyFileSync(executable, join(machine.root, "usr/local/bin/rivulet"));
    copyFileSync(
      join(PROJECT_ROOT, "packaging/rivulet.service"),
      join(machine.root, "etc/systemd/system/rivulet.service"),
    );
    writeFileSync(join(machine.root, "etc/rivulet.env"), variablesFor(2), { mode: 0o600 });
    await machine.sh(`
      useradd --system --home-dir /var/cache/rivulet --shell /usr/sbin/nologin rivulet
      mkdir /etc/rivulet /etc/systemd/system/rivulet.service.d
      (umask 077; echo '${PASSWORD}' > /etc/rivulet/admin-password)
      cat > /etc/systemd/system/rivulet.service.d/override.conf <<END
[Service]
LoadCredential=admin-password:/etc/rivulet/admin-password
Environment=RIVULET_ADMIN_PASSWORD_FILE=%d/admin-password
${machine === second ? FATAL_FILTER : ""}
END
      systemctl enable --now rivulet`);
  }

  // The two find each other by mDNS, from inside their sandboxes.
  for (const machine of machines) await untilHealthy(machine);
  await first.sh(`${asAdmin} echo tea | rivulet produce orders`);
  assert.match((await first.try("rivulet cluster status")).stderr, /wants a login/);
  assert.equal(await first.sh("stat -c '%U %a' /var/lib/rivulet"), "rivulet 700");
  const pid = await show("MainPID");
  assert.match(await first.sh(`cat /proc/${pid}/status`), /^Uid:\t[1-9][^]*^CapBnd:\t0+$[^]*^Seccomp:\t2$/m);
  assert.match(await log(first), new RegExp(`Running Rivulet ${RELEASE} `));

  await first.sh("systemctl kill --signal KILL rivulet");
  await until("a restart", async () => await show("NRestarts") === "1", 100);
  await untilHealthy(first);
  assert.equal(await records(), "tea");

  await first.sh("systemctl stop rivulet");
  assert.deepEqual([await show("Result"), await show("ExecMainStatus")], ["success", "0"]);
  assert.match(await log(first), /Stopping on SIGTERM[^]*INFO {2}Stopped/);
  const before = await first.sh("ls -A /var/lib/rivulet");
  await first.sh("runuser -u rivulet -- rivulet dump-log /var/lib/rivulet/orders-0");
  assert.equal(await first.sh("ls -A /var/lib/rivulet"), before);

  await first.sh("systemctl start rivulet");
  await untilHealthy(first);
  await first.shutDown();
  await first.boot();
  await untilHealthy(first);
  assert.equal(await records(), "tea");
  await second.sh(`${asAdmin} seq 200000 | rivulet produce numbers; rivulet cluster report`);
  assert.equal(await second.sh(`${asAdmin} rivulet consume numbers --from-beginning --exit-at-end | wc -l`), "200000");
  assert.equal(await second.sh("systemctl show rivulet --value --property NRestarts"), "0");
  for (const machine of [first, second]) {
    assert.doesNotMatch(await log(machine), /ERROR|Cannot|mDNS|not permitted|Broken pipe/);
  }
});

siteTest("the container runs with the unit's variables", ["podman", "runc", "debootstrap"], async (site) => {
  await using cleanup = new AsyncDisposableStack();
  const [executable, home] = [await executableIn(cleanup), await temporaryDirectory(cleanup)];
  const [box] = await site.addBoxes(1);
  const own = ["root", "runroot", "tmpdir"].flatMap((place) => [`--${place}`, join(home, place)]);
  const flags = [
    ...own,
    "--storage-driver=overlay",
    "--storage-opt=overlay.skip_mount_home=true",
    "--runtime=runc",
    "--cgroup-manager=cgroupfs",
    "--events-backend=none",
  ];
  const podman = async (...args) => {
    const { stdout, stderr } = await box.run(["podman", ...flags, ...args], { timeoutMs: 300_000 });
    return args[0] === "logs" ? stderr : stdout.trim();
  };
  // No registry is asked, so this stands for Debian's own image.
  await run(["tar", "-C", await debianRoot(), "-cf", join(home, "base.tar"), "."]);
  await podman("import", join(home, "base.tar"), "localhost/base");
  const recipe = ["-f", join(PROJECT_ROOT, "packaging/Containerfile"), "--build-arg=BASE=localhost/base"];
  await podman(
    "build",
    ...recipe,
    "--pull=never",
    "--network=host",
    "--isolation=chroot",
    "-t",
    "rivulet",
    dirname(executable),
  );
  cleanup.defer(() => podman("rm", "--all", "--force", "--time=0"));

  const variables = join(home, "rivulet.env");
  writeFileSync(variables, `${variablesFor(1)}RIVULET_ADMIN_PASSWORD=${PASSWORD}\n`);
  const start = async () => {
    const options = [
      // The host's network is the box's namespace.
      "--network=host --read-only --cap-drop=all -v rivulet:/var/lib/rivulet -v rivulet-cache:/var/cache/rivulet",
      // These keep it within this process's own cgroups and limits, and out of the machine's journal.
      "--cgroups=no-conmon --cgroup-parent=. --ulimit=nofile=4096:4096 --ulimit=nproc=4096:4096 --log-driver=k8s-file",
    ].join(" ");
    await podman("run", "-d", "--name=rivulet", ...options.split(" "), "--env-file", variables, "rivulet");
    await until("its ready line", async () => /is ready/.test(await podman("logs", "rivulet")), 200);
  };
  const stop = async () => {
    await podman("stop", "rivulet");
    assert.equal(await podman("inspect", "--type=container", "--format={{.State.ExitCode}}", "rivulet"), "0");
    const log = await podman("logs", "rivulet");
    assert.match(log, /Stopping on SIGTERM[^]*Stopped\n$/);
    assert.doesNotMatch(log, /WARN|ERROR/);
    await podman("rm", "rivulet");
  };

  await start();
  assert.equal(await podman("exec", "rivulet", "id", "-un"), "rivulet");
  await site.till.run([
    "curl",
    "-f",
    "-u",
    `admin:${PASSWORD}`,
    "-d",
    "tea",
    `${box.address}:8082/topics/orders/records`,
  ]);
  await stop();
  await start();
  assert.equal(
    await podman("exec", "rivulet", "rivulet", "consume", "orders", "--from-beginning", "--exit-at-end"),
    "tea",
  );
  await stop();
});
