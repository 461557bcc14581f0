/** Rivulet nodes on a LAN of namespaces. They run the bundle that goes into the executable. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { ClusterStatus } from "../../broker/status/cluster_status.ts";
import { bundleProgram } from "../../scripts/compile/build.ts";
import { RUNTIME_FLAGS } from "../../scripts/compile/runtime_flags.ts";
import { Process, tryRun } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { type Box, Lan, LAN_PROGRAMS } from "./lan.ts";
import { canMakeDisks } from "./scratch_disk.ts";
import { until } from "./until.ts";

export const SHOP_12 = ["--host", "0.0.0.0", "--allow-anonymous", "--cluster", "shop-12", "--expect", "3"];
const SECRET = "the same on every box of the shop";
const REPORTED_LOG_LINES = 60;

interface NodeOptions {
  /** Those of `rivulet serve`. */
  args?: string[];
  secret?: string;
  /** The working directory, and so the parent of the data directory. A temporary one by default. */
  home?: string;
}

/** A test with a site of its own. Without root or one of the programs, it is reported as ignored. */
export function siteTest(name: string, programs: string[], test: (site: Site) => Promise<void>): void {
  const isInstalled = (program: string) =>
    Deno.env.get("PATH")!.split(delimiter).some((directory) => existsSync(join(directory, program)));
  const missing = [...LAN_PROGRAMS, "curl", ...programs].filter((program) => !isInstalled(program));
  if (!canMakeDisks) missing.unshift("root");
  const ignore = missing.length > 0;

  Deno.test(ignore ? `${name} (needs ${missing.join(", ")})` : name, { ignore }, async () => {
    await using cleanup = new AsyncDisposableStack();
    const bundle = await bundleProgram(await temporaryDirectory(cleanup));
    const lan = cleanup.use(await Lan.make());
    const site = new Site(cleanup, lan, await lan.addBox(), [Deno.execPath(), "run", ...RUNTIME_FLAGS, bundle]);
    try {
      await test(site);
      for (const node of site.nodes) assert.doesNotMatch(node.log, /\bERR|Uncaught/);
    } catch (error) {
      for (const { box, log } of site.nodes) {
        console.log(`The node at ${box.address} said:\n${log.split("\n").slice(-REPORTED_LOG_LINES).join("\n")}`);
      }
      throw error;
    }
  });
}

export class Site {
  readonly nodes: Node[] = [];

  constructor(
    /** Disposed of when the test ends. */
    readonly cleanup: AsyncDisposableStack,
    readonly lan: Lan,
    /** Where clients run. */
    readonly till: Box,
    private readonly rivulet: string[],
  ) {}

  async addBoxes(count: number): Promise<Box[]> {
    return await Array.fromAsync({ length: count }, () => this.lan.addBox());
  }

  async start(box: Box, { args = SHOP_12, secret = SECRET, home }: NodeOptions = {}): Promise<Node> {
    const cwd = home ?? await temporaryDirectory(this.cleanup);
    const options = { cwd, env: { RIVULET_CLUSTER_SECRET: secret, NO_COLOR: "1" } };
    const launch = () => new Process(box.inside([...this.rivulet, "serve", ...args]), options);
    const node = this.cleanup.use(new Node(box, join(cwd, "data"), launch));
    this.nodes.push(node);
    return node;
  }

  startOn(boxes: Box[], options?: NodeOptions): Promise<Node[]> {
    return Array.fromAsync(boxes, (box) => this.start(box, options));
  }
}

/** Stands for a node across restarts. */
export class Node implements AsyncDisposable {
  httpPort = 8082;
  #process: Process;
  #earlierLog = "";

  constructor(readonly box: Box, readonly dataDir: string, private readonly launch: () => Process) {
    this.#process = launch();
  }

  get log(): string {
    return this.#earlierLog + this.#process.stderr;
  }

  signal(signal: Deno.Signal): void {
    this.#process.signal(signal);
  }

  async kill(): Promise<void> {
    this.signal("SIGKILL");
    assert.equal((await this.#process.wait()).signal, "SIGKILL", "The node had ended by itself");
  }

  async stop(): Promise<void> {
    this.signal("SIGTERM");
    await this.#process.succeed();
  }

  /** For a node that was killed or stopped. */
  start(): void {
    this.#earlierLog = this.log;
    this.#process = this.launch();
  }

  async untilLogged(pattern: RegExp): Promise<void> {
    await this.#process.until(`a line like ${pattern}`, () => pattern.test(this.log));
  }

  /** Undefined while it does not answer. */
  status(): Promise<ClusterStatus | undefined> {
    return this.get("/cluster");
  }

  async get<Body>(path: string): Promise<Body | undefined> {
    const url = `http://127.0.0.1:${this.httpPort}${path}`;
    const { code, stdout } = await tryRun(
      this.box.inside(["curl", "--fail", "--noproxy", "*", "--max-time", "5", url]),
    );
    return code === 0 ? JSON.parse(stdout) : undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#process[Symbol.asyncDispose]();
  }
}

/** Waits until each of `nodes` sees them all in one cluster, where they now are, and has nothing to complain of. */
export async function untilWhole(nodes: Node[]): Promise<ClusterStatus[]> {
  let views: (ClusterStatus | undefined)[] = [];
  const isCurrent = (host: string | null) => [null, "127.0.0.1", ...nodes.map(({ box }) => box.address)].includes(host);
  const isWhole = (view?: ClusterStatus) =>
    view?.problems.length === 0 && view.clusterId === views[0]?.clusterId && view.nodes.length === nodes.length &&
    view.nodes.every(({ state, host }) => state === "up" && isCurrent(host));
  const look = async () => (views = await Promise.all(nodes.map((node) => node.status()))).every(isWhole);
  await until("a whole cluster", look, 200).catch((error) => {
    throw new Error(`${error.message}; its nodes see ${JSON.stringify(views)}`);
  });
  return views as ClusterStatus[];
}
