/**
 * The transport between nodes, which knows nothing of what it carries. `Peers` dials and pings, `Gate` lets through only
 * connections that pass the `handshake`, `Wire` frames and encrypts, and a `Link` carries calls whose shapes it has checked.
 * Nothing that arrives from a peer may end the process, and a node counts as silent only while this process itself runs.
 */
import { Alarm, Listeners, sleep } from "../../host/async.ts";
import { type Address, type Clock, type Connection, errnoOf, formatAddress, StartupError } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import { asClause } from "../base/problem.ts";
import { RELEASE } from "../base/release.ts";
import * as is from "../base/shape.ts";
import { type ClusterConfig, isLoopback } from "../config/mod.ts";
import type { AddressBook } from "./address_book.ts";
import { Gate, type Greeted, type RefusedPeer } from "./gate.ts";
import { Refusal } from "./handshake.ts";
import { Link, type LinkContext, type Method, method, type MethodHandler, type ServedMethod } from "./link.ts";
import type { CipherFactory } from "./seal.ts";

const TICK_MS = 250;
const PING_INTERVAL_MS = 500;
const BULK_PING_INTERVAL_MS = 5000;
const BULK_TIMEOUT_MS = 20_000;
const MAX_REDIAL_MS = 1000;
const REFUSED_REDIAL_MS = 10_000;
/** An address that was only heard of is dropped once nothing has vouched for it for this long. */
const CONTACT_LIFETIME_MS = 120_000;
const MAX_CONTACTS = 256;

/** What a node tells of itself in answer to each ping. */
const Standing = is.object({
  clusterId: is.nullable(is.string),
  /** Release 0.1.0 leaves this out. */
  release: is.optional(is.string),
  /** For a node without a cluster: its `--expect`. */
  expect: is.optional(is.nullable(is.integer)),
  /** Whether it is refusing records for want of room. */
  isFull: is.optional(is.boolean),
  /** How long its slowest disk takes over a sync. */
  syncMs: is.optional(is.natural),
  /** The same for the latest sync alone, whereas `syncMs` remembers a slow one for some seconds. */
  latestSyncMs: is.optional(is.natural),
  /** The directory ids of the nodes that have just answered it. */
  hears: is.optional(is.array(is.string)),
  /** The directory ids of the voters that lack metadata which it has, if that keeps it from electing a controller. */
  distrusts: is.optional(is.array(is.string)),
  /** From the controller alone: the directory ids of the cluster's nodes, as of this offset in the metadata log. */
  roll: is.optional(
    is.object({
      offset: is.natural,
      members: is.array(is.string),
      /** The directories that were decommissioned last. Release 0.1.0 leaves this out. */
      retired: is.optional(is.array(is.string)),
    }),
  ),
});
export type Standing = is.Infer<typeof Standing>;

/** What the owner of `Peers` knows, and the transport does not. */
export interface LocalNode {
  /** Asked for at each ping. */
  standing(): Omit<Standing, "release" | "isFull" | "hears">;
  nameOf(directoryId: string): string;
}

/** For the simulator. */
export interface PeerHooks {
  /** Called just before each call or notice is sent. */
  readonly onSend?: LinkContext["onSend"];
  /** Stands in for the encryption of frames, which takes much of a simulation's time. */
  readonly createCipher?: CipherFactory;
}

/** A node that answers now. */
export interface Peer {
  readonly link: Link;
  readonly address: Address;
  readonly sinceMs: number;
  readonly standing: Standing;
  /** Of the last ping. */
  readonly roundTripMs: number;
  /** Whether it has answered since `recheckLiveness`, which runs whenever another node is lost. */
  readonly isSurvivor: boolean;
}

export function releaseOf({ standing, link }: Peer): string | null {
  return standing.release ?? (link.peer.protocol.version === 1 ? "0.1.0" : null);
}

/** An address at which there may be a node. */
interface Contact {
  readonly address: Address;
  link?: Link;
  /** Of the last `link`. */
  isByOldSecret?: boolean;
  peer?: { -readonly [Field in keyof Peer]: Peer[Field] };
  bulkLink?: Promise<Link>;
  /** Who answered here last. */
  directoryId?: string;
  /** Set while dialling or pinging. */
  isBusy: boolean;
  dueMs: number;
  heardMs: number;
  vouchedMs: number;
}

const PingReply = is.object({
  standing: Standing,
  addresses: is.array(is.object({ host: is.string, port: is.where(is.natural, (port) => port <= 65535) })),
});

const ping = method("ping", is.nothing, PingReply, { isOpen: true });

/**
 * Keeps a link to every node that it can find, and so knows which are alive. Each node dials each other twice: one link
 * for pings, Raft and commands, and one for records, which must not hold those up. A lone broker has no peers, and so
 * never opens this.
 */
export class Peers {
  readonly incarnation: string;
  /** Time, less the stretches in which this process did not run: those say nothing of the others. */
  awakeMs = 0;
  #isFull = false;
  readonly #contacts = new Map<string, Contact>();
  readonly #inbound = new Set<Link>();
  /** By directory id. */
  readonly #lastHeardMs = new Map<string, number>();
  readonly #ended = new Set<string>();
  readonly #handlers = new Map<string, ServedMethod>();
  readonly #linkContext: LinkContext;
  readonly #tickListeners = new Listeners();
  readonly #changeListeners = new Listeners();
  readonly #duplicate = Promise.withResolvers<Error>();
  readonly #ticker: Alarm;
  #lastTickMs = 0;
  #livenessRound = 0;
  #gate?: Gate;
  #seeds: readonly Address[] = [];

  constructor(
    private readonly directory: DataDirectory,
    readonly book: AddressBook,
    readonly timeoutMs: number,
    private readonly local: LocalNode,
    private readonly hooks?: PeerHooks,
  ) {
    this.incarnation = randomId(directory.host);
    this.#linkContext = {
      logger: directory.host.logger,
      handlers: this.#handlers,
      clusterId: () => directory.identity.clusterId,
      nameOf: this.nameOf,
      onSend: hooks?.onSend,
      unreachable: (directoryId) =>
        new KafkaError(ErrorCode.BrokerNotAvailable, `Cannot reach ${this.nameOf(directoryId)}`),
    };
    this.#ticker = new Alarm(directory.host.clock, () => this.#tick());
    this.handle(ping, () => {
      const vouched = [...this.#contacts.values()].filter((contact) => this.#wasHeardLately(contact));
      const hears = this.all().map(({ link }) => link.peer.directoryId)
        .filter((id) => this.silenceMs(id) < timeoutMs / 2);
      return {
        standing: { ...local.standing(), release: RELEASE, isFull: this.#isFull, hears },
        addresses: vouched.map(({ address }) => address),
      };
    });
  }

  /** Nodes that do not speak `clusterVersion` are refused. */
  open(cluster: ClusterConfig, ownAddress: Address, clusterVersion: () => number): void {
    this.#gate = new Gate(
      this.directory,
      cluster,
      ownAddress,
      this.incarnation,
      clusterVersion,
      this.hooks?.createCipher,
    );
    this.#seeds = cluster.peers ?? [];
    this.#lastTickMs = this.directory.host.clock.monotonicMs();
    this.#tick();
  }

  /** Resolves if an older process turns out to have this node's directory id. */
  get duplicateFound(): Promise<Error> {
    return this.#duplicate.promise;
  }

  /** What to call a node in a message. */
  readonly nameOf = (directoryId: string): string => this.local.nameOf(directoryId);

  /** Whether the peers are being told that this node refuses records for want of room. */
  get isFull(): boolean {
    return this.#isFull;
  }

  reportFull(isFull: boolean): void {
    this.#isFull = isFull;
  }

  get refusals(): RefusedPeer[] {
    return this.#gate?.refusals ?? [];
  }

  handle<Request, Response>(
    method: Method<Request, Response>,
    handle: MethodHandler<Request, NoInfer<Response>>,
  ): void {
    this.#handlers.set(method.name, { ...method, handle });
  }

  /** Answers as a peer would be answered. For handlers that do not look at the link. */
  callSelf<Request, Response>({ name }: Method<Request, Response>, request: Request): Promise<Response> {
    return Promise.try(() => this.#handlers.get(name)!.handle(request as never, undefined as never)) as Promise<
      Response
    >;
  }

  /** Calls back four times a second. */
  onTick(listener: () => void): Disposable {
    return this.#tickListeners.add(listener);
  }

  /** Calls back when a node has appeared, gone, or changed its standing. */
  onChange(listener: () => void): Disposable {
    return this.#changeListeners.add(listener);
  }

  /** One for each node, at however many addresses it answers. */
  all(): Peer[] {
    const peers = [...this.#contacts.values()].flatMap(({ peer }) => peer ?? []);
    return peers.filter((peer) => peer === this.get(peer.link.peer.directoryId));
  }

  get(directoryId: string): Peer | undefined {
    return this.#contactOf(directoryId)?.peer;
  }

  /** Whether the node answers, and has proved this node's old secret instead of its new one. */
  lacksNewSecret(directoryId: string): boolean {
    return this.#contactOf(directoryId)?.isByOldSecret ?? false;
  }

  /** Counted from this process's start for a node that has not answered since. */
  silenceMs(directoryId: string): number {
    return this.awakeMs - (this.#lastHeardMs.get(directoryId) ?? 0);
  }

  /** Whether the node's machine has answered that nothing listens on its port any more. */
  hasEnded(directoryId: string): boolean {
    return this.#ended.has(directoryId) && !this.get(directoryId);
  }

  /** The link for records. It lasts as long as the node answers pings. */
  bulkLink(directoryId: string): Promise<Link> {
    const contact = this.#contactOf(directoryId);
    if (!contact) return Promise.reject(this.#linkContext.unreachable(directoryId));
    if (contact.bulkLink) return contact.bulkLink;
    const opening = contact.bulkLink = this.#dialBulk(contact, contact.peer!.link);
    const forget = () => {
      if (contact.bulkLink === opening) contact.bulkLink = undefined;
    };
    opening.then((link) => watchBulk(link, this.directory.host.clock).then(forget), forget);
    return opening;
  }

  /** Tries an address at once, and for a while. */
  learn(address: Address): void {
    const key = formatAddress(address);
    const contact = this.#contacts.get(key);
    if (contact) contact.vouchedMs = this.awakeMs;
    if (contact || this.#contacts.size >= MAX_CONTACTS || !this.#gate) return;
    const added = { address, isBusy: false, dueMs: 0, heardMs: -Infinity, vouchedMs: this.awakeMs };
    this.#contacts.set(key, added);
    this.#connect(added);
  }

  /** No peer counts as a survivor until it has answered again. */
  recheckLiveness(): void {
    this.#livenessRound++;
    for (const contact of this.#contacts.values()) {
      if (contact.peer) contact.peer.isSurvivor = false;
      if (contact.link && !contact.isBusy) this.#ping(contact, contact.link);
    }
  }

  async accept(connection: Connection): Promise<void> {
    const greeted = await (this.#gate?.greet(connection, "listener") ?? connection.close());
    if (typeof greeted !== "object") return;
    const { wire, hello } = greeted;
    const address = { host: hello.host ?? connection.remoteAddress.host, port: hello.port };
    const knownIncarnation = this.get(hello.directoryId)?.link.peer.incarnation;
    if (hello.incarnation !== this.incarnation && hello.incarnation !== knownIncarnation) this.#dialBack(address);
    if (!await this.#admit(greeted, address)) return connection.close();
    const link = new Link(wire, hello, this.#linkContext);
    this.#inbound.add(link);
    await link.closed;
    this.#inbound.delete(link);
  }

  async close(): Promise<void> {
    this.#ticker[Symbol.dispose]();
    this.#gate?.close();
    this.#gate = undefined;
    for (const link of this.#inbound) link.close();
    for (const { link } of this.#contacts.values()) link?.close();
    await this.book.saved();
  }

  #tick(): void {
    const { clock, random } = this.directory.host;
    this.awakeMs += Math.min(clock.monotonicMs() - this.#lastTickMs, 2 * TICK_MS);
    this.#lastTickMs = clock.monotonicMs();
    // The jitter keeps boxes that were switched on together from standing for election together.
    this.#ticker.ringWithin(TICK_MS * (0.9 + 0.2 * random.fraction()));
    const fallbacks = this.book.fallbacks((directoryId) => this.silenceMs(directoryId) > this.timeoutMs);
    for (const address of [...this.#seeds, ...this.book.addresses, ...fallbacks]) this.learn(address);

    for (const [key, contact] of this.#contacts) {
      const { link, isBusy, dueMs, heardMs, vouchedMs } = contact;
      if (link && this.awakeMs - heardMs > this.timeoutMs) {
        link.close();
        this.#closeInbound((other) => other.peer.incarnation === link.peer.incarnation);
      } else if (isBusy || this.awakeMs < dueMs) continue;
      else if (link) this.#ping(contact, link);
      else if (this.awakeMs - vouchedMs > CONTACT_LIFETIME_MS) this.#contacts.delete(key);
      else this.#connect(contact);
    }
    this.#tickListeners.notify();
  }

  #dialBack(address: Address): void {
    this.learn(address);
    const contact = this.#contacts.get(formatAddress(address));
    if (!contact || contact.link || contact.isBusy) return;
    // An address that was refused a moment ago must wait its turn, or two copies of one node would dial each other for ever.
    const wasRefused = contact.dueMs > this.awakeMs + MAX_REDIAL_MS && this.#wasHeardLately(contact);
    if (!wasRefused) this.#connect(contact);
  }

  async #connect(contact: Contact): Promise<void> {
    contact.isBusy = true;
    contact.dueMs = this.awakeMs + Math.min(MAX_REDIAL_MS, (this.awakeMs - contact.heardMs) / 4);
    const greeted = await this.#dial(contact);
    if (greeted && greeted.hello.incarnation !== this.incarnation) contact.heardMs = this.awakeMs;
    const isAdmitted = greeted && await this.#admit(greeted, contact.address);
    contact.isBusy = false;
    if (!greeted) return;
    if (!isAdmitted) {
      contact.dueMs = this.awakeMs + REFUSED_REDIAL_MS;
      return greeted.wire.connection.close();
    }

    const link = contact.link = new Link(greeted.wire, greeted.hello, this.#linkContext);
    contact.directoryId = link.peer.directoryId;
    contact.isByOldSecret = greeted.isByOldSecret;
    contact.heardMs = this.awakeMs;
    this.#ping(contact, link);
    await link.closed;
    const wasUp = contact.peer !== undefined;
    contact.bulkLink?.then((bulk) => bulk.close(), () => {});
    contact.link = contact.peer = contact.bulkLink = undefined;
    contact.isBusy = false;
    if (!wasUp || !this.#gate) return;
    this.recheckLiveness();
    this.#changeListeners.notify();
    this.#connect(contact); // A refusal now tells a process that has ended from a box that is cut off.
  }

  async #dial(contact: Contact): Promise<Greeted | undefined> {
    const connection = await this.directory.host.network.connect(contact.address, MAX_REDIAL_MS).catch((error) => {
      const { directoryId } = contact;
      if (errnoOf(error) !== "ECONNREFUSED" || !directoryId || this.#ended.has(directoryId) || this.get(directoryId)) {
        return;
      }
      this.#ended.add(directoryId);
      this.#changeListeners.notify();
    });
    const greeted = connection && await (this.#gate?.greet(connection, "dialler") ?? connection.close());
    if (greeted === "refused") contact.dueMs = this.awakeMs + REFUSED_REDIAL_MS;
    return typeof greeted === "object" ? greeted : undefined;
  }

  /** Only to the process that `control` leads to. */
  async #dialBulk(contact: Contact, control: Link): Promise<Link> {
    const greeted = await this.#dial(contact);
    const link = greeted && new Link(greeted.wire, greeted.hello, this.#linkContext);
    if (link && link.peer.incarnation === control.peer.incarnation && !control.isClosed) return link;
    link?.close();
    throw this.#linkContext.unreachable(control.peer.directoryId);
  }

  /** Two processes with one directory id are copies of one disk. The first keeps its place. */
  async #admit({ hello, isOwnProcessYounger }: Greeted, address: Address): Promise<boolean> {
    if (hello.incarnation === this.incarnation) return false;
    const rival = this.get(hello.directoryId);
    const isOwnDuplicate = hello.directoryId === this.directory.identity.directoryId;
    const isRivalsDuplicate = rival && rival.link.peer.incarnation !== hello.incarnation &&
      await rival.link.call(ping, undefined).then(() => true, () => false);
    if (!isOwnDuplicate && !isRivalsDuplicate) {
      // What the node's last process sent must not arrive after what this one sends.
      this.#closeInbound(({ peer }) =>
        peer.directoryId === hello.directoryId && peer.incarnation !== hello.incarnation
      );
      return this.#gate !== undefined;
    }

    const where = formatAddress(address);
    const remedy = "Stop the copy and, if its data can go, run rivulet cluster reset-identity on it";
    if (isOwnDuplicate && isOwnProcessYounger) {
      const cause = `the node at ${where} has this node's directory id, so one of the two data directories is a copy`;
      this.#duplicate.resolve(new StartupError(`Cannot run: ${cause}; ${asClause(remedy)}`));
    } else {
      const original = isOwnDuplicate ? "this node" : `the node at ${formatAddress(rival!.address)}`;
      const reason = `it has the directory id of ${original}, so its data directory is a copy`;
      this.#gate?.refuse(where, new Refusal(reason, remedy, address.port));
    }
    return false;
  }

  async #ping(contact: Contact, link: Link): Promise<void> {
    contact.isBusy = true;
    contact.dueMs = this.awakeMs + PING_INTERVAL_MS - TICK_MS / 2;
    const livenessRound = this.#livenessRound;
    const { clock } = this.directory.host;
    const sentMs = clock.monotonicMs();
    const reply = await link.call(ping, undefined).catch(() => link.close());
    if (!reply || link.isClosed) return;
    const { directoryId } = link.peer;
    const { standing, addresses } = reply;
    const isSurvivor = livenessRound === this.#livenessRound;
    const hasChanged = isSurvivor !== contact.peer?.isSurvivor ||
      JSON.stringify(contact.peer.standing) !== JSON.stringify(standing);
    contact.isBusy = false;
    contact.heardMs = contact.vouchedMs = this.awakeMs;
    const update = { standing, isSurvivor, roundTripMs: clock.monotonicMs() - sentMs };
    Object.assign(contact.peer ??= { link, address: contact.address, sinceMs: this.awakeMs, ...update }, update);
    this.#lastHeardMs.set(directoryId, this.awakeMs);
    this.#ended.delete(directoryId);
    const oldest = this.get(directoryId)!;
    this.book.note(directoryId, oldest.address, oldest.link.remoteIp);
    // To the node that tells of it, a loopback address means its own machine.
    for (const { host, port } of addresses) this.learn({ host: isLoopback(host) ? contact.address.host : host, port });
    if (!isSurvivor) this.#ping(contact, link);
    if (hasChanged) this.#changeListeners.notify();
  }

  /** The link that has been up the longest, so that the choice is stable. */
  #contactOf(directoryId: string): Contact | undefined {
    let oldest: Contact | undefined;
    for (const contact of this.#contacts.values()) {
      const isLive = contact.peer && contact.directoryId === directoryId && !contact.peer.link.isClosed;
      if (isLive && (!oldest || contact.peer!.sinceMs < oldest.peer!.sinceMs)) oldest = contact;
    }
    return oldest;
  }

  #wasHeardLately({ heardMs }: Contact): boolean {
    return this.awakeMs - heardMs <= this.timeoutMs;
  }

  #closeInbound(isStale: (link: Link) => boolean): void {
    for (const link of this.#inbound) if (isStale(link)) link.close();
  }
}

/**
 * Pings a link for records until it closes, since a firewall can drop one connection in silence. The wait is long,
 * because pings queue behind records here.
 */
async function watchBulk(link: Link, clock: Clock): Promise<void> {
  const closed = new AbortController();
  link.closed.then(() => closed.abort());
  while (!link.isClosed) {
    await sleep(clock, BULK_PING_INTERVAL_MS, closed.signal);
    using _timer = clock.after(BULK_TIMEOUT_MS, () => link.close());
    await link.call(ping, undefined).catch(() => {});
  }
}
