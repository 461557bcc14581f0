/** A box with little memory for the executable. It has a network namespace, because HTTP uses TLS only beyond loopback. */
import { join } from "node:path";
import { buildExecutable } from "../../../scripts/compile/build.ts";
import { startRivulet } from "../../../scripts/harness/brokers.ts";
import { Process, run } from "../../../scripts/harness/command.ts";
import { freePort } from "../../../scripts/harness/ports.ts";
import { certify } from "../../support/certificates.ts";
import { temporaryDirectory } from "../../support/real.ts";
import { Namespace } from "../lan.ts";
import { MemoryCgroup } from "../memory_cgroup.ts";

export const [KAFKA_PORT, HTTP_PORT] = [9092, 8082];
const MAX_OPEN_FILES = 8192;

export class SmallBox implements AsyncDisposable {
  static async make(memoryBytes, isTls) {
    await using parts = new AsyncDisposableStack();
    const box = new SmallBox();
    box.home = parts.use(temporaryDirectory()).path;
    box.network = parts.use(await Namespace.make());
    box.cgroup = parts.use(new MemoryCgroup(memoryBytes));
    await box.network.ip("link set lo up");
    // A proxy that is not there keeps the build from downloading a runtime.
    const offline = { HTTPS_PROXY: `http://127.0.0.1:${freePort()}`, NO_PROXY: "" };
    await buildExecutable(box.executable = join(box.home, "rivulet"), { env: offline });
    // Whichever process first reads a page of the executable is charged for it, and that must be the node.
    box.env = { XDG_CACHE_HOME: join(box.home, "cache") };
    if (isTls) {
      const authority = await certify("CN=Shop CA");
      Deno.writeTextFileSync(box.caFile = join(box.home, "ca.pem"), authority.cert);
      const { keystore } = await certify("CN=box", { issuer: authority });
      Deno.writeTextFileSync(box.keystore = join(box.home, "box.pem"), keystore);
    }
    box.parts = parts.move();
    return box;
  }

  start(properties) {
    const command = ["prlimit", `--nofile=${MAX_OPEN_FILES}`, this.executable];
    return startRivulet({
      command: this.cgroup.inside(this.network.inside(command)),
      args: ["--host", "0.0.0.0", "--allow-anonymous"],
      port: KAFKA_PORT,
      httpPort: HTTP_PORT,
      properties: { ...properties, ...this.keystore && { "ssl.keystore.location": this.keystore } },
      env: this.env,
    });
  }

  /** A `rivulet` command that talks to the node. */
  command(...args) {
    const cache = `XDG_CACHE_HOME=${join(this.home, "client-cache")}`;
    return this.network.inside([
      "env",
      cache,
      this.executable,
      ...args,
      ...this.caFile ? ["--ca-file", this.caFile] : [],
    ]);
  }

  createTopic(name, partitions, ...configs) {
    const options = configs.flatMap((config) => ["--config", config]);
    return run(this.command("topics", "create", name, "--partitions", `${partitions}`, ...options));
  }

  /** Starts one of the programs in this folder. */
  client(file) {
    const program = [Deno.execPath(), "run", "-A", "--quiet", join(import.meta.dirname, file)];
    const target = [`${KAFKA_PORT}`, `${HTTP_PORT}`, ...this.caFile ? [this.caFile] : []];
    return new Process(this.network.inside([...program, ...target]));
  }

  [Symbol.asyncDispose]() {
    return this.parts.disposeAsync();
  }
}
