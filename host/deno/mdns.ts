import { type Address, type Logger, messageOf } from "../mod.ts";
import { type Attachment, Beacon, isOnSubnet, type OpenSocket } from "./mdns_beacon.ts";
import { Service } from "./mdns_records.ts";

/** Nothing tells a Deno program that an address has come or gone, so it has to look. */
const LOOK_INTERVAL_MS = 2000;

/**
 * Announces `own` under the cluster's name, and reports each other node that does so, at least once a minute. Every
 * address gets a socket of its own, because a LAN without a default route has no default interface for multicast.
 */
export function discoverByMdns(
  cluster: string,
  own: Address,
  onFound: (address: Address) => void,
  logger: Logger,
): Disposable {
  return new Discovery(new Service(cluster, own.port), own.host, onFound, logger);
}

class Discovery implements Disposable {
  /** By `address/netmask`. */
  readonly #beacons = new Map<string, Beacon>();
  readonly #warnings = new Set<string>();
  readonly #timer = setInterval(() => this.#look(), LOOK_INTERVAL_MS);
  #openSocket?: OpenSocket;
  #isClosed = false;

  constructor(
    private readonly service: Service,
    private readonly host: string,
    private readonly onFound: (address: Address) => void,
    private readonly logger: Logger,
  ) {
    this.#look();
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    clearInterval(this.#timer);
    for (const beacon of this.#beacons.values()) beacon[Symbol.dispose]();
    this.#beacons.clear();
  }

  async #look(): Promise<void> {
    try {
      const openSocket: OpenSocket = this.#openSocket ??= (await import("multicast-dns")).default;
      if (!this.#isClosed) this.#follow(attachmentsOf(this.host), openSocket);
    } catch (error) {
      this.#warnOfSilence(messageOf(error));
    }
  }

  /** Keeps a working beacon on each attachment. One that has failed is replaced: its interface may be up by now. */
  #follow(attachments: Attachment[], openSocket: OpenSocket): void {
    const wanted = new Map(attachments.map((each) => [`${each.address}/${each.netmask}`, each]));
    // Loopback working is no comfort to a node that is meant to be on a LAN.
    const onLan = [...wanted.keys()].filter((key) => !key.startsWith("127."));
    const failures = (onLan.length > 0 ? onLan : [...wanted.keys()]).map((key) => this.#beacons.get(key)?.failure);
    if (failures.every(Boolean)) this.#warnOfSilence(messageOf(failures[0] ?? `no IPv4 address for ${this.host}`));

    for (const [key, beacon] of this.#beacons) {
      if (wanted.has(key) && !beacon.failure) continue;
      this.#beacons.delete(key);
      beacon[Symbol.dispose]();
    }
    for (const [key, attachment] of wanted) {
      this.#beacons.getOrInsertComputed(key, () => new Beacon(openSocket, attachment, this.service, this.#report));
    }
  }

  readonly #report = (address: Address): void => {
    try {
      this.onFound(address);
    } catch (error) {
      this.#warnOnce("report", `Cannot follow up a node found by mDNS: ${messageOf(error)}`);
    }
  };

  #warnOfSilence(cause: string): void {
    const text = `Cannot look for other nodes by mDNS: no interface can multicast (${cause})`;
    this.#warnOnce("silence", `${text}; if that lasts, list them with --peers`);
  }

  #warnOnce(topic: string, text: string): void {
    if (!this.#warnings.has(topic)) this.logger.warn(text);
    this.#warnings.add(topic);
  }
}

/** The IPv4 addresses at which a listener on `host` can be reached. */
function attachmentsOf(host: string): Attachment[] {
  const all = Deno.networkInterfaces().filter(({ family }) => family === "IPv4");
  if (host === "0.0.0.0" || host === "::") return all;
  if (host.includes(":")) return [];
  // Loopback answers at all of 127.0.0.0/8, and lists only one address.
  const home = all.find(({ address }) => address === host) ?? all.find((each) => isOnSubnet(host, each));
  return home ? [{ address: host, netmask: home.netmask }] : [];
}
