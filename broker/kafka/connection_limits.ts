import { type Connection, type Disk, formatAddress } from "../../host/mod.ts";
import type { Settings } from "../config/mod.ts";

const PROCESS_LIMITS = "/proc/self/limits";
/** For files, peers and HTTP. They get half of a limit that is too low to spare so many. */
const RESERVED_DESCRIPTORS = 2048;

/** One connection's share of the limits. Until it is confirmed, a newcomer may take it. */
export interface ConnectionSlot extends Disposable {
  /** The client has logged in, or has made a request where no login is asked for. */
  confirm(): void;
}

class Crowd {
  readonly all = new Set<Connection>();
  /** Oldest first. */
  readonly strangers = new Set<Connection>();
}

/** Counts Kafka connections, in all and by address. Those that never log in give way, so they can keep nobody out. */
export class ConnectionLimits {
  readonly #everyone = new Crowd();
  readonly #byAddress = new Map<string, Crowd>();

  #maxByDescriptors = Infinity;

  constructor(private readonly settings: Settings, private readonly warn: (message: string) => void) {}

  get count(): number {
    return this.#everyone.all.size;
  }

  /** From now on, clients leave descriptors for all else, on a system that says how many there are. */
  async heedOpenFileLimit(disk: Disk): Promise<void> {
    // Deno lets only a program with every permission read it.
    const text = await disk.readFile(PROCESS_LIMITS).then((bytes) => new TextDecoder().decode(bytes), () => "");
    const limit = Number(/^Max open files +(\d+)/m.exec(text)?.[1] ?? Infinity);
    this.#maxByDescriptors = limit - Math.min(RESERVED_DESCRIPTORS, limit / 2);
  }

  /** Closes the connection unless it returns a seat. */
  admit(connection: Connection): ConnectionSlot | undefined {
    const { host } = connection.remoteAddress;
    const neighbours = this.#byAddress.get(host) ?? new Crowd();
    const maxNeighbours =
      this.settings["max.connections.per.ip.overrides"]?.find((each) => each.host === host)?.count ??
        this.settings["max.connections.per.ip"];
    const isAddressFull = neighbours.all.size >= maxNeighbours;
    const { size } = this.#everyone.all;
    const isOutOfDescriptors = size >= this.#maxByDescriptors;
    if (isAddressFull || isOutOfDescriptors || size >= this.settings["max.connections"]) {
      // A flood displaces its own connections first.
      const [stranger] = isAddressFull || neighbours.strangers.size > 0
        ? neighbours.strangers
        : this.#everyone.strangers;
      const limit = isAddressFull
        ? `its address has ${neighbours.all.size} connections (max.connections.per.ip)`
        : `the broker has ${size} connections (${isOutOfDescriptors ? "raise ulimit -n" : "max.connections"})`;
      this.#turnAway(stranger ?? connection, stranger ? `it has yet to log in or ask anything, and ${limit}` : limit);
      if (!stranger) return undefined;
    }
    this.#byAddress.set(host, neighbours);
    const crowds = [neighbours, this.#everyone];
    for (const { all, strangers } of crowds) {
      all.add(connection);
      strangers.add(connection);
    }
    return {
      confirm: () => crowds.forEach(({ strangers }) => strangers.delete(connection)),
      [Symbol.dispose]: () => this.#release(connection),
    };
  }

  #turnAway(connection: Connection, reason: string): void {
    this.warn(`Closing the connection from ${formatAddress(connection.remoteAddress)}: ${reason}`);
    this.#release(connection);
    connection.close();
  }

  #release(connection: Connection): void {
    if (!this.#everyone.all.has(connection)) return;
    const { host } = connection.remoteAddress;
    const neighbours = this.#byAddress.get(host)!;
    for (const { all, strangers } of [neighbours, this.#everyone]) {
      all.delete(connection);
      strangers.delete(connection);
    }
    if (neighbours.all.size === 0) this.#byAddress.delete(host);
  }
}
