import { sleep } from "../host/async.ts";
import { limitLog } from "../host/log_limiter.ts";
import { type Address, type Connection, type Host, messageOf, StartupError } from "../host/mod.ts";
import { DataDirectory } from "../storage/data_directory.ts";
import { LogStore, MAX_JOURNAL_SHARE } from "../storage/log_store.ts";
import { MemoryBudget } from "./base/memory_budget.ts";
import { Meters } from "./base/meters.ts";
import { Problems } from "./base/problems.ts";
import { type ClusterHooks, Membership } from "./cluster/membership.ts";
import { nameConditions } from "./cluster/name_conditions.ts";
import { oldSecretConditions } from "./cluster/old_secret.ts";
import { recordStop } from "./cluster/starts.ts";
import type { BrokerConfig, ListenerConfig } from "./config/mod.ts";
import { findMissingDisk, guardMounts, waitForDisks, waitForRoom } from "./disk_wait.ts";
import { HeartbeatSender } from "./fleet/sender.ts";
import { httpHandler } from "./http/app.ts";
import { HttpConnections } from "./http/connections.ts";
import { ConnectionLimits } from "./kafka/connection_limits.ts";
import { bindPorts, type Ports } from "./ports.ts";
import { presumeCommitted } from "./replication/committed_tail.ts";
import { KeyAudit } from "./replication/key_audit.ts";
import { sendRescued } from "./replication/rescue.ts";
import { Guard } from "./security/guard.ts";
import type { Services } from "./services.ts";
import { Serving } from "./serving.ts";
import { scrape } from "./status/metrics/scrape.ts";
import { type Reportable, serveReportToPeers } from "./status/report.ts";
import { clientOptionsOf } from "./uplink/client_options.ts";

/** A client that connects during the start is held for this long, and then left to try another node. */
const STARTUP_HOLD_MS = 1000;

/** The parts that exist from the start, since HTTP reports on a node even while it waits for its disk or its cluster. */
interface EarlyParts {
  readonly guard: Guard;
  readonly meters: Meters;
  readonly memory: MemoryBudget;
  readonly problems: Problems;
}

/**
 * Puts a broker's parts together, and takes them apart in the reverse order. A start has three stages: `#start` binds the
 * ports, `#open` recovers the logs once their disks are there, and `#join` registers with the cluster and begins `Serving`.
 */
export class Broker {
  readonly #parts = new AsyncDisposableStack();
  readonly #ready = Promise.withResolvers<void>();
  readonly #stopped = Promise.withResolvers<void>();
  /** Aborted once the broker serves, or never will. */
  readonly #starting = new AbortController();
  readonly #stopRequest = new AbortController();
  readonly #memory: MemoryBudget;
  readonly #connections: ConnectionLimits;
  readonly #httpConnections: HttpConnections;
  /** Ends once a start that had to wait for a disk has opened it, or has given up. */
  #opening?: Promise<void>;
  #stopping?: Promise<void>;
  #failure?: Error;
  #ports!: Ports;
  #membership?: Membership;
  #serving?: Serving;

  private constructor(
    private readonly config: BrokerConfig,
    private readonly host: Host,
    private readonly hooks?: ClusterHooks,
  ) {
    this.#stopped.promise.catch(() => {}); // Nobody has to watch it.
    const warn = limitLog(host.clock, 20, (message) => host.logger.warn(message));
    this.#memory = new MemoryBudget(host, config.settings["memory.max.bytes"]);
    const share = this.#memory.shares.connections;
    this.#connections = new ConnectionLimits(host.clock, config.settings, share, warn);
    this.#httpConnections = new HttpConnections(host, this.#memory.shares, () => this.#connections.httpDescriptors);
  }

  /** Resolves once the ports are open and the logs recovered, or their disk found missing or full. It may then wait long to be `ready`. */
  static async start(config: BrokerConfig, host: Host, hooks?: ClusterHooks): Promise<Broker> {
    const broker = new Broker(config, host, hooks);
    try {
      await broker.#start();
      return broker;
    } catch (error) {
      await broker.stop();
      throw broker.#explain(error);
    }
  }

  /** Resolves once the broker can take writes, which is never if it stops first. */
  get ready(): Promise<void> {
    return this.#ready.promise;
  }

  /** Resolves after `stop`. Rejects if the broker stopped itself: its disk failed, or its cluster will not have it. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** Undefined until ready. */
  get services(): Services | undefined {
    return this.#starting.signal.aborted ? this.#serving?.services : undefined;
  }

  get nodeId(): number {
    return this.#serving!.services.nodeId;
  }

  get kafkaAddresses(): readonly Address[] {
    return this.#ports.kafka;
  }

  get httpUrl(): string {
    return this.#ports.httpUrl;
  }

  stop(): Promise<void> {
    return this.#stopping ??= (async () => {
      this.#stopRequest.abort();
      await this.#opening;
      if (!this.#failure) await this.#membership?.controlledShutdown();
      if (!this.#failure) await this.#serving?.http.slowReaders.cutAll();
      await this.#parts.disposeAsync();
      if (this.#failure) throw this.#failure;
    })().then(this.#stopped.resolve, this.#stopped.reject);
  }

  async #start(): Promise<void> {
    const { config, host } = this;
    const parts = this.#parts;
    await this.#connections.heedOpenFileLimit(host.disk);
    // So that a missing password or file is told now.
    if (config.settings["uplink.bootstrap.servers"]) await clientOptionsOf({ host, config });
    const guard = new Guard(host, config, () => this.#membership?.metadata);
    const meters = new Meters(host.clock);
    const problems = new Problems(host);
    problems.watch(() => nameConditions(host.network));
    problems.watch(() => this.#memory.conditions);
    const early = { guard, meters, memory: this.#memory, problems };
    const http = this.#httpHandler(early);
    parts.defer(() => this.#starting.abort());
    this.#ports = parts.use(
      await bindPorts(host, config, {
        kafka: (plain, listener, secure) => this.#acceptClient(plain, listener, secure),
        peer: (connection) => this.#membership ? this.#membership.peers.accept(connection) : connection.close(),
        http: (request, from) => this.#httpConnections.admit(request, from, http),
      }),
    );
    parts.use(this.#httpConnections).watch(this.#ports.http, this.#ports.isHttps);
    for (const keystore of this.#ports.keystores.values()) problems.watch(() => keystore.problems);
    if (config.hasHeartbeat) {
      const context = { host, config, meter: meters.heartbeat, now: this.#reportable(early).parts };
      new HeartbeatSender(context, this.#stopRequest.signal).run(this.#starting.signal);
    }
    const missing = await findMissingDisk(host, config);
    if (!missing) {
      const waits = Promise.withResolvers<boolean>();
      const opening = this.#open(early, () => waits.resolve(true));
      if (await Promise.race([opening, waits.promise])) this.#opening = opening.catch(this.#fail);
      return;
    }
    const { signal } = this.#stopRequest;
    this.#opening = waitForDisks({ host, config, problems }, missing, signal)
      .then(() => signal.aborted ? undefined : this.#open(early))
      .catch(this.#fail);
  }

  #httpHandler(early: EarlyParts): ReturnType<typeof httpHandler> {
    const node = this.#reportable(early);
    return httpHandler(this.config, this.host.logger, early.guard, {
      ...node,
      services: () => node.parts().services && this.#serving?.http,
      meters: early.meters,
    });
  }

  #reportable({ meters, memory, problems }: EarlyParts): Reportable {
    const { config, host } = this;
    const parts = () => {
      const services = this.#parts.disposed ? undefined : this.services;
      return { config, problems, membership: this.#membership, services };
    };
    const metrics = () =>
      scrape({
        ...parts(),
        host,
        meters,
        memory,
        connectionCount: this.#connections.count,
        fetchSessions: this.#serving?.kafka.fetchSessions,
        keystores: this.#ports?.keystores,
      });
    return { clock: host.clock, parts, metrics };
  }

  /** Opens the directories, and goes on in the background to join the cluster and serve. */
  async #open(early: EarlyParts, onWait = () => {}): Promise<void> {
    const { problems } = early;
    const { config, host } = this;
    const parts = this.#parts;
    const directory = parts.use(
      await DataDirectory.open(host, config.dataDir, "serve", {
        producers: early.memory.producers,
        requestKeys: early.memory.shares.keys,
        producerExpirationMs: config.settings["producer.id.expiration.ms"],
        keyExpirationMs: config.settings["http.idempotency.key.expiration.ms"],
        background: early.memory.shares.background,
      }),
    );
    await parts.use(problems).open(directory);
    parts.use(await guardMounts(directory, config, problems));
    parts.defer(() => recordStop(directory, this.#membership?.peers.incarnation));
    const openLogs = () => LogStore.open(directory, config.logDirs, maxJournalBytes(config));
    const logs = await waitForRoom({ host, config, problems }, openLogs, onWait, this.#stopRequest.signal);
    if (!logs) return;
    parts.defer(() => logs.close({ checkpoint: true }));
    const keyAudit = new KeyAudit(directory);
    const rescue = { presumeCommitted, sendRescued, keyAudit };
    const { partitions } = this.#memory.shares;
    const membership = await Membership.open(directory, logs, config, rescue, partitions, this.hooks);
    this.#membership = membership;
    problems.watch(() => oldSecretConditions(config, membership));
    serveReportToPeers(membership.peers, this.#reportable(early));
    parts.defer(async () => {
      const serving = this.#serving;
      this.#serving = undefined;
      await Promise.all([serving?.close(), membership.close()]);
    });

    directory.failure.then(({ message }) =>
      this.#fail(new StartupError(`${message}; check its disk, and start again`))
    );
    membership.expulsion.then(this.#fail);
    this.#join(membership, { ...early, directory, logs, keyAudit }).catch(this.#fail);
  }

  async #join(
    membership: Membership,
    opened: EarlyParts & { directory: DataDirectory; logs: LogStore; keyAudit: KeyAudit },
  ): Promise<void> {
    const { logs } = opened;
    const node = await membership.join(this.#ports.endpoints, this.#ports.peer);
    if (!node || this.#parts.disposed) return;
    await logs.forgetJournalDamage(logs.volumes);
    await logs.forgetOtherDirectories();
    if (this.#parts.disposed) return;
    const cluster = { nodeId: node.id, peers: membership.peers, metadata: membership.metadata! };
    this.#serving = new Serving({ ...opened, ...cluster, config: this.config });
    await this.#serving.services.replicas.settled();
    this.#starting.abort();
    if (!this.#stopping) this.#ready.resolve();
  }

  async #acceptClient(
    plain: Connection,
    listener: ListenerConfig,
    secure: (protocol: string) => Promise<Connection | undefined>,
  ): Promise<void> {
    using slot = this.#connections.admit(plain, listener.tls !== undefined);
    const connection = slot && await secure(this.services?.guard.protocolOf(listener) ?? listener.protocol);
    if (!slot || !connection) return;
    await sleep(this.host.clock, STARTUP_HOLD_MS, this.#starting.signal);
    if (this.services) await this.#serving!.kafka.serve(connection, listener, slot);
    else connection.close();
  }

  readonly #fail = (error: unknown): void => {
    this.#failure ??= this.#explain(error);
    this.stop();
  };

  #explain(error: unknown): Error {
    if (error instanceof StartupError) return error;
    return new StartupError(`Cannot run from ${this.config.dataDir}: ${messageOf(error)}`, { cause: error });
  }
}

function maxJournalBytes({ settings, logDirs }: BrokerConfig): number {
  const diskBytes = settings["disk.max.bytes"] < 0 ? Infinity : settings["disk.max.bytes"];
  return Math.min(settings["log.journal.max.bytes"], MAX_JOURNAL_SHARE * diskBytes / logDirs.length);
}
