import type { MemoryShare } from "../../host/memory_share.ts";
import { type Clock, type Connection, type Disk, formatAddress } from "../../host/mod.ts";
import type { Settings } from "../config/mod.ts";

const PROCESS_LIMITS = "/proc/self/limits";
/**
 * File descriptors that are kept for files, peers and HTTP. If the process's limit is low, half of it is kept instead.
 */
const RESERVED_DESCRIPTORS = 2048;
/** Resident bytes for each connection, with a few requests behind it. */
const COSTS = { plain: 9 * 1024, tls: 36 * 1024 };
/** Of the share, whatever HTTP connections hold. */
const ASSURED_FRACTION = 2 / 3;
/** A client that is alive has begun to speak by then. */
const GREETING_MS = 1000;
/** Longer than the pause between two heartbeats of a group's member. */
const MIN_IDLE_MS = 10_000;

/** One connection's share of the limits. Until it is confirmed, a new connection may take it. */
export interface ConnectionSlot extends Disposable {
  /**
   * The client has logged in, or has made a request where no login is asked for. `idleMs` tells how long it has been
   * silent with nothing owed to it.
   */
  confirm(idleMs: () => number): void;
}

interface Admitted {
  readonly bytes: number;
  readonly sinceMs: number;
  idleMs?: () => number;
}

class ConnectionSet {
  readonly all = new Set<Connection>();
  /** Oldest first. */
  readonly unconfirmed = new Set<Connection>();
}

/**
 * Counts Kafka connections, in all, by address and by their memory. At a limit, the oldest that is unconfirmed is closed
 * to make room. For memory or descriptors, so is the one that has been idle longest.
 */
export class ConnectionLimits {
  readonly #total = new ConnectionSet();
  readonly #byAddress = new Map<string, ConnectionSet>();

  readonly #admitted = new Map<Connection, Admitted>();
  #heldBytes = 0;
  #maxByDescriptors = Infinity;
  #reservedDescriptors = RESERVED_DESCRIPTORS;

  constructor(
    private readonly clock: Clock,
    private readonly settings: Settings,
    private readonly share: MemoryShare,
    private readonly warn: (message: string) => void,
  ) {}

  /** How many descriptors HTTP connections may have: half of what Kafka clients leave, or a part of those reserved. */
  get httpDescriptors(): number {
    return Math.max(this.#reservedDescriptors / 4, (this.#maxByDescriptors - this.count) / 2);
  }

  get count(): number {
    return this.#total.all.size;
  }

  /** Limits connections so that file descriptors remain for other uses, if the system reports the process's limit. */
  async heedOpenFileLimit(disk: Disk): Promise<void> {
    // Deno lets only a program with every permission read it.
    const text = await disk.readFile(PROCESS_LIMITS).then((bytes) => new TextDecoder().decode(bytes), () => "");
    const limit = Number(/^Max open files +(\d+)/m.exec(text)?.[1] ?? Infinity);
    this.#reservedDescriptors = Math.min(RESERVED_DESCRIPTORS, limit / 2);
    this.#maxByDescriptors = limit - this.#reservedDescriptors;
  }

  /** Closes the connection unless it returns a slot. */
  admit(connection: Connection, isTls: boolean): ConnectionSlot | undefined {
    const { host } = connection.remoteAddress;
    const ofAddress = this.#byAddress.get(host) ?? new ConnectionSet();
    const maxPerAddress =
      this.settings["max.connections.per.ip.overrides"]?.find((each) => each.host === host)?.count ??
        this.settings["max.connections.per.ip"];
    const isAddressFull = ofAddress.all.size >= maxPerAddress;
    const { size } = this.#total.all;
    if (isAddressFull || size >= this.settings["max.connections"]) {
      // An address that opens many connections loses its own unconfirmed ones before any other address does.
      const [displaced] = isAddressFull || ofAddress.unconfirmed.size > 0
        ? ofAddress.unconfirmed
        : this.#total.unconfirmed;
      const limit = isAddressFull
        ? `its address has ${ofAddress.all.size} connections (max.connections.per.ip)`
        : `the broker has ${size} connections (max.connections)`;
      this.#reject(displaced ?? connection, displaced ? `it has yet to log in or ask anything, and ${limit}` : limit);
      if (!displaced) return undefined;
    }
    const admitted: Admitted = { bytes: isTls ? COSTS.tls : COSTS.plain, sinceMs: this.clock.monotonicMs() };
    if (!this.#makeRoom(connection, admitted.bytes)) return undefined;
    this.#admitted.set(connection, admitted);
    this.#heldBytes += admitted.bytes;
    this.share.take(admitted.bytes);
    this.#byAddress.set(host, ofAddress);
    const sets = [ofAddress, this.#total];
    for (const { all, unconfirmed } of sets) {
      all.add(connection);
      unconfirmed.add(connection);
    }
    return {
      confirm: (idleMs) => {
        admitted.idleMs = idleMs;
        for (const { unconfirmed } of sets) unconfirmed.delete(connection);
      },
      [Symbol.dispose]: () => this.#release(connection),
    };
  }

  /** Closes others until a new connection fits, or else closes that and returns false. */
  #makeRoom(connection: Connection, bytes: number): boolean {
    while (true) {
      const isOutOfDescriptors = this.count >= this.#maxByDescriptors;
      if (!isOutOfDescriptors && this.#heldBytes + bytes <= this.share.roomFor(this.#heldBytes, ASSURED_FRACTION)) {
        return true;
      }
      const limit = isOutOfDescriptors
        ? `the broker has ${this.count} connections (raise ulimit -n)`
        : `the broker has ${this.count} connections. ${this.share.refuse()}`;
      const displaced = this.#leastMissed();
      this.#reject(displaced ?? connection, displaced ? `it is idle, and ${limit}` : limit);
      if (!displaced) return false;
    }
  }

  /** One that has only just come goes last, so that new clients do not displace each other while others are idle. */
  #leastMissed(): Connection | undefined {
    const [unconfirmed] = this.#total.unconfirmed;
    if (unconfirmed && this.clock.monotonicMs() - this.#admitted.get(unconfirmed)!.sinceMs >= GREETING_MS) {
      return unconfirmed;
    }
    let idlest = unconfirmed;
    let longestMs = MIN_IDLE_MS;
    for (const [connection, admitted] of this.#admitted) {
      const idleMs = admitted.idleMs?.() ?? 0;
      if (idleMs < longestMs) continue;
      idlest = connection;
      longestMs = idleMs;
    }
    return idlest;
  }

  #reject(connection: Connection, reason: string): void {
    this.warn(`Closing the connection from ${formatAddress(connection.remoteAddress)}: ${reason}`);
    this.#release(connection);
    connection.close();
  }

  #release(connection: Connection): void {
    const admitted = this.#admitted.get(connection);
    if (!admitted) return;
    this.#admitted.delete(connection);
    this.#heldBytes -= admitted.bytes;
    this.share.release(admitted.bytes);
    const { host } = connection.remoteAddress;
    const ofAddress = this.#byAddress.get(host)!;
    for (const { all, unconfirmed } of [ofAddress, this.#total]) {
      all.delete(connection);
      unconfirmed.delete(connection);
    }
    if (ofAddress.all.size === 0) this.#byAddress.delete(host);
  }
}
