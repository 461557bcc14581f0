import { type Address, type Connection, formatAddress } from "../../host/mod.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import { lineOf, type Problem } from "../base/problem.ts";
import { type ClusterConfig, isWildcard } from "../config/mod.ts";
import { type Handshake, type Hello, PROTOCOL, Refusal, shakeHands } from "./handshake.ts";
import { Wire } from "./wire.ts";
import type { CipherFactory } from "./seal.ts";

const HANDSHAKE_TIMEOUT_MS = 5000;
const MAX_HANDSHAKES = 128;
const REPEAT_WARNING_MS = 600_000;
/** A refusal that has not recurred for this long is taken to be mended. */
const REFUSAL_MEMORY_MS = 30_000;
const MAX_REFUSALS = 32;

export interface Greeted extends Handshake {
  readonly wire: Wire;
  /** Of two processes, exactly one finds itself the younger. */
  readonly isOwnProcessYounger: boolean;
}

export interface RefusedPeer {
  readonly problem: Problem;
  /** False for what does not speak the peer protocol at all. */
  readonly isNode: boolean;
}

/** Lets through only connections whose other end proves the cluster's name and secret, and says why it refuses others. */
export class Gate {
  readonly #startMs: number;
  readonly #pending = new Set<Connection>();
  readonly #refusals = new Map<string, RefusedPeer & { who: string; warnedMs: number; lastMs: number }>();
  #isClosed = false;

  constructor(
    private readonly directory: DataDirectory,
    private readonly cluster: ClusterConfig,
    private readonly ownAddress: Address,
    private readonly incarnation: string,
    private readonly clusterVersion: () => number,
    private readonly createCipher?: CipherFactory,
  ) {
    this.#startMs = directory.host.clock.monotonicMs();
  }

  /** What has been refused lately. */
  get refusals(): RefusedPeer[] {
    const nowMs = this.directory.host.clock.monotonicMs();
    return [...this.#refusals.values()].filter(({ lastMs }) => nowMs - lastMs < REFUSAL_MEMORY_MS);
  }

  /** Closes the connection unless it returns a greeting. */
  async greet(connection: Connection, side: "dialler" | "listener"): Promise<Greeted | "refused" | undefined> {
    const { host, identity } = this.directory;
    // The oldest gives way, so that connections which say nothing cannot keep a peer out.
    if (this.#pending.size >= MAX_HANDSHAKES) this.#abandon(this.#pending.values().next().value!);
    this.#pending.add(connection);
    if (this.#isClosed) this.#abandon(connection);
    using _timer = host.clock.after(HANDSHAKE_TIMEOUT_MS, () => this.#abandon(connection));
    const wire = new Wire(connection);
    const own: Hello = {
      protocol: { version: PROTOCOL.version, oldest: Math.max(PROTOCOL.oldest, this.clusterVersion()) },
      cluster: this.cluster.name,
      directoryId: identity.directoryId,
      incarnation: this.incarnation,
      uptimeMs: host.clock.monotonicMs() - this.#startMs,
      host: isWildcard(this.ownAddress.host) ? null : this.ownAddress.host,
      port: this.ownAddress.port,
      nonce: randomId(host),
      starts: identity.starts,
      wantsEncryption: true,
    };
    // A node goes by its peer port whichever end dialled, so that it counts once.
    const nameOf = (claimedPort?: number) => {
      const { remoteAddress } = connection;
      const port = side === "dialler" ? remoteAddress.port : claimedPort;
      return port ? formatAddress({ ...remoteAddress, port }) : remoteAddress.host;
    };
    try {
      const handshake = await shakeHands(wire, side, own, this.cluster, host.random, this.createCipher);
      if (!handshake || !this.#pending.delete(connection)) return void this.#abandon(connection);
      const { hello } = handshake;
      this.#noteResolved(nameOf(hello.port));
      const isOwnProcessYounger = own.uptimeMs === hello.uptimeMs
        ? own.nonce < hello.nonce
        : own.uptimeMs < hello.uptimeMs;
      return { ...handshake, wire, isOwnProcessYounger };
    } catch (error) {
      if (!(error instanceof Refusal || error instanceof MalformedError)) throw error;
      this.refuse(nameOf(error instanceof Refusal ? error.port : undefined), error);
      this.#abandon(connection);
      return "refused";
    }
  }

  /** Logs each distinct refusal once in a while, though the other end may try every few seconds. */
  refuse(who: string, cause: Refusal | MalformedError): void {
    const { clock, logger } = this.directory.host;
    const isNode = cause instanceof Refusal;
    const reason = isNode ? cause.message : `it does not speak Rivulet's peer protocol (${cause.message})`;
    const problem: Problem = {
      kind: isNode ? cause.kind : "peer-refused",
      severity: "warning",
      summary: `Refusing the node at ${who}: ${reason}`,
      effect: "The two do not work together, so neither can stand in for the other",
      nextStep: isNode ? cause.nextStep : "Check that --peers names peer ports, and that nothing else uses this one",
    };
    const text = lineOf(problem);
    const nowMs = clock.monotonicMs();
    for (const [old, { warnedMs }] of this.#refusals) {
      if (nowMs - warnedMs >= REPEAT_WARNING_MS) this.#refusals.delete(old);
    }
    const known = this.#refusals.get(text);
    if (known) known.lastMs = nowMs;
    if (known || this.#refusals.size >= MAX_REFUSALS) return;
    this.#refusals.set(text, { problem, isNode, who, warnedMs: nowMs, lastMs: nowMs });
    logger.warn(text);
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#pending) this.#abandon(connection);
  }

  /** The entries stay, so that a refusal which comes and goes is not logged each time. */
  #noteResolved(who: string): void {
    for (const refusal of this.#refusals.values()) if (refusal.who === who) refusal.lastMs = -Infinity;
  }

  #abandon(connection: Connection): void {
    this.#pending.delete(connection);
    connection.close();
  }
}
