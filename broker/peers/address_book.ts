import { Serial } from "../../host/async.ts";
import { type Address, formatAddress } from "../../host/mod.ts";
import { readChecked, writeChecked } from "../../storage/checked_file.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";

const FILE = "peers";
const MAX_ENTRIES = 64;

interface Saved {
  readonly addresses: [string, Address][];
  readonly displaced: string[];
  readonly resolved?: [string, Address][];
}

/** Where each node was last reached, kept on disk so that a site finds itself again when its seed is the box that died. */
export class AddressBook {
  /** By directory id, oldest first. */
  readonly #addresses: Map<string, Address>;
  /** Nodes at whose last address a box that was never seen before has answered. */
  readonly #displaced: Set<string>;
  /** By directory id: what the name in a node's address last stood for. */
  readonly #resolved: Map<string, Address>;
  readonly #writes = new Serial();

  private constructor(private readonly directory: DataDirectory, { addresses, displaced, resolved }: Saved) {
    this.#addresses = new Map(addresses);
    this.#displaced = new Set(displaced);
    this.#resolved = new Map(resolved);
  }

  static async open(directory: DataDirectory): Promise<AddressBook> {
    return new AddressBook(
      directory,
      await readChecked<Saved>(directory.host.disk, directory.path, FILE) ?? { addresses: [], displaced: [] },
    );
  }

  get addresses(): Address[] {
    return [...this.#addresses.values()];
  }

  /** For nodes that are known by name, so that a site can start while its nameserver is down. */
  fallbacks(isMissing: (directoryId: string) => boolean): Address[] {
    return [...this.#resolved].filter(([directoryId]) => isMissing(directoryId)).map(([, address]) => address);
  }

  addressOf(directoryId: string): Address | undefined {
    return this.#addresses.get(directoryId);
  }

  isDisplaced(directoryId: string): boolean {
    return this.#displaced.has(directoryId);
  }

  note(directoryId: string, address: Address, ip: string): void {
    const isHere = (other?: Address) => other !== undefined && formatAddress(other) === formatAddress(address);
    const isSameIp = ip === (this.#resolved.get(directoryId) ?? address).host;
    if (!this.#displaced.delete(directoryId) && isHere(this.#addresses.get(directoryId)) && isSameIp) return;
    if (ip === address.host) this.#resolved.delete(directoryId);
    else this.#resolved.set(directoryId, { host: ip, port: address.port });
    if (!this.#addresses.delete(directoryId)) {
      for (const [other, last] of this.#addresses) if (isHere(last)) this.#displaced.add(other);
    }
    this.#addresses.set(directoryId, address);
    if (this.#addresses.size > MAX_ENTRIES) this.#addresses.delete(this.#addresses.keys().next().value!);
    const { host: { disk }, path, reportFault } = this.directory;
    const saved = {
      addresses: [...this.#addresses],
      displaced: [...this.#displaced].filter((id) => this.#addresses.has(id)),
      resolved: [...this.#resolved].filter(([id]) => this.#addresses.has(id)),
    };
    this.#writes.run(() => writeChecked<Saved>(disk, path, FILE, saved)).catch(reportFault);
  }

  /** Resolves once all that was noted is on disk. */
  saved(): Promise<void> {
    return this.#writes.idle();
  }
}
