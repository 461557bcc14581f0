import { type Connection, type Disk, formatAddress } from "../../host/mod.ts";
import type { Settings } from "../config/mod.ts";

const PROCESS_LIMITS = "/proc/self/limits";
/**
 * File descriptors that are kept for files, peers and HTTP. If the process's limit is low, half of it is kept instead.
 */
const RESERVED_DESCRIPTORS = 2048;

/** One connection's share of the limits. Until it is confirmed, a new connection may take it. */
export interface ConnectionSlot extends Disposable {
  /** The client has logged in, or has made a request where no login is asked for. */
  confirm(): void;
}

class ConnectionSet {
  readonly all = new Set<Connection>();
  /** Oldest first. */
  readonly unconfirmed = new Set<Connection>();
}

/** Counts Kafka connections, in all and by address. At a limit, the oldest that is unconfirmed is closed to make room. */
export class ConnectionLimits {
  readonly #total = new ConnectionSet();
  readonly #byAddress = new Map<string, ConnectionSet>();

  #maxByDescriptors = Infinity;

  constructor(private readonly settings: Settings, private readonly warn: (message: string) => void) {}

  get count(): number {
    return this.#total.all.size;
  }

  /** Limits connections so that file descriptors remain for other uses, if the system reports the process's limit. */
  async heedOpenFileLimit(disk: Disk): Promise<void> {
    // Deno lets only a program with every permission read it.
    const text = await disk.readFile(PROCESS_LIMITS).then((bytes) => new TextDecoder().decode(bytes), () => "");
    const limit = Number(/^Max open files +(\d+)/m.exec(text)?.[1] ?? Infinity);
    this.#maxByDescriptors = limit - Math.min(RESERVED_DESCRIPTORS, limit / 2);
  }

  /** Closes the connection unless it returns a slot. */
  admit(connection: Connection): ConnectionSlot | undefined {
    const { host } = connection.remoteAddress;
    const ofAddress = this.#byAddress.get(host) ?? new ConnectionSet();
    const maxPerAddress =
      this.settings["max.connections.per.ip.overrides"]?.find((each) => each.host === host)?.count ??
        this.settings["max.connections.per.ip"];
    const isAddressFull = ofAddress.all.size >= maxPerAddress;
    const { size } = this.#total.all;
    const isOutOfDescriptors = size >= this.#maxByDescriptors;
    if (isAddressFull || isOutOfDescriptors || size >= this.settings["max.connections"]) {
      // An address that opens many connections loses its own unconfirmed ones before any other address does.
      const [displaced] = isAddressFull || ofAddress.unconfirmed.size > 0
        ? ofAddress.unconfirmed
        : this.#total.unconfirmed;
      const limit = isAddressFull
        ? `its address has ${ofAddress.all.size} connections (max.connections.per.ip)`
        : `the broker has ${size} connections (${isOutOfDescriptors ? "raise ulimit -n" : "max.connections"})`;
      this.#reject(displaced ?? connection, displaced ? `it has yet to log in or ask anything, and ${limit}` : limit);
      if (!displaced) return undefined;
    }
    this.#byAddress.set(host, ofAddress);
    const sets = [ofAddress, this.#total];
    for (const { all, unconfirmed } of sets) {
      all.add(connection);
      unconfirmed.add(connection);
    }
    return {
      confirm: () => sets.forEach(({ unconfirmed }) => unconfirmed.delete(connection)),
      [Symbol.dispose]: () => this.#release(connection),
    };
  }

  #reject(connection: Connection, reason: string): void {
    this.warn(`Closing the connection from ${formatAddress(connection.remoteAddress)}: ${reason}`);
    this.#release(connection);
    connection.close();
  }

  #release(connection: Connection): void {
    if (!this.#total.all.has(connection)) return;
    const { host } = connection.remoteAddress;
    const ofAddress = this.#byAddress.get(host)!;
    for (const { all, unconfirmed } of [ofAddress, this.#total]) {
      all.delete(connection);
      unconfirmed.delete(connection);
    }
    if (ofAddress.all.size === 0) this.#byAddress.delete(host);
  }
}
