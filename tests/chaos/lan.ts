/**
 * A LAN made of network namespaces: a switch, and boxes with no default route. Nothing joins it to the machine's own
 * network. The namespaces have no names, so the kernel removes them with this process, however that ends. Needs root.
 */
import { closeSync, openSync } from "node:fs";
import { type CommandResult, Process, run, type RunOptions } from "../../scripts/harness/command.ts";

export const LAN_PROGRAMS = ["ip", "nft", "unshare", "nsenter", "setpriv"];

export class Namespace implements Disposable {
  readonly path: string;

  constructor(private readonly descriptor: number) {
    this.path = `/proc/${Deno.pid}/fd/${descriptor}`;
  }

  static async make(): Promise<Namespace> {
    await using maker = new Process(["unshare", "--net", "sh", "-c", "echo made && exec cat"]);
    await maker.until("a new network namespace", () => maker.stdout);
    return new Namespace(openSync(`/proc/${maker.pid}/ns/net`, "r"));
  }

  /** Each wrapper replaces itself with the next, so signals reach the command itself. */
  inside(command: string[]): string[] {
    return ["nsenter", `--net=${this.path}`, "setpriv", "--pdeathsig", "KILL", ...command];
  }

  async ip(...commands: string[]): Promise<void> {
    await run(this.inside(["ip", "-batch", "-"]), { input: `${commands.join("\n")}\n` });
  }

  [Symbol.dispose](): void {
    closeSync(this.descriptor);
  }
}

export class Lan implements Disposable {
  readonly #namespaces = new DisposableStack();
  #ports = 0;
  #leases = 0;

  private constructor(private readonly hub: Namespace) {
    this.#namespaces.use(hub);
  }

  static async make(): Promise<Lan> {
    using cleanup = new DisposableStack();
    const lan = cleanup.use(new Lan(await Namespace.make()));
    await lan.hub.ip("link add name switch up type bridge");
    cleanup.move();
    return lan;
  }

  async addBox(): Promise<Box> {
    const namespace = this.#namespaces.use(await Namespace.make());
    await this.hub.ip(
      `link add name port${this.#ports++} master switch up type veth peer name eth0 netns ${namespace.path}`,
    );
    await namespace.ip("link set lo up", "link set eth0 up");
    const box = new Box(namespace, () => `10.12.${++this.#leases >> 8}.${this.#leases & 0xff}`);
    await box.takeNewAddress();
    return box;
  }

  [Symbol.dispose](): void {
    this.#namespaces.dispose();
  }
}

export class Box {
  /** The last that it was given. */
  address = "";

  constructor(private readonly namespace: Namespace, private readonly lease: () => string) {}

  inside(command: string[]): string[] {
    return this.namespace.inside(command);
  }

  run(command: string[], options?: RunOptions): Promise<CommandResult> {
    return run(this.inside(command), options);
  }

  async loseAddress(): Promise<void> {
    await this.namespace.ip("address flush dev eth0");
  }

  /** One that no box has had before. */
  async takeNewAddress(): Promise<void> {
    await this.loseAddress();
    this.address = this.lease();
    await this.namespace.ip(`address add ${this.address}/16 dev eth0`);
  }

  /** Silently drops the packets that an nftables expression matches, until `heal`. */
  async drop(direction: "input" | "output", match: string): Promise<void> {
    const chain = `chain ${direction} { type filter hook ${direction} priority 0; ${match} drop; }`;
    await this.run(["nft", "-f", "-"], { input: `table ip faults { ${chain}; }\n` });
  }

  async heal(): Promise<void> {
    await this.run(["nft", "flush", "ruleset"]);
  }
}
