import { type Address, type Host, messageOf, StartupError } from "../host/mod.ts";
import { DataDirectory, randomId } from "../storage/data_directory.ts";
import { LogStore } from "../storage/log_store.ts";
import type { BrokerConfig } from "./config/mod.ts";
import { GroupCoordinator } from "./groups/coordinator.ts";
import { httpApp } from "./http/app.ts";
import { KafkaServer } from "./kafka/server.ts";
import { Metadata } from "./metadata/metadata.ts";
import { ProducerIds } from "./metadata/producer_ids.ts";
import { bindPorts, type Ports } from "./ports.ts";
import { keepHouse } from "./replication/housekeeping.ts";
import { Replicas } from "./replication/replicas.ts";
import { RequestMemory } from "./request_memory.ts";
import type { Services } from "./services.ts";

/** Puts a broker's parts together, and takes them apart in the reverse order. */
export class Broker {
  /** Resolves once the broker can take writes. */
  readonly ready: Promise<void> = Promise.resolve();
  readonly #parts = new AsyncDisposableStack();
  readonly #stopped = Promise.withResolvers<void>();
  #stopping?: Promise<void>;
  #failure?: Error;
  #ports!: Ports;
  #services?: Services;

  private constructor(private readonly config: BrokerConfig, private readonly host: Host) {
    this.#stopped.promise.catch(() => {}); // Nobody has to watch it.
  }

  static async start(config: BrokerConfig, host: Host): Promise<Broker> {
    const broker = new Broker(config, host);
    try {
      await broker.#start();
      return broker;
    } catch (error) {
      await broker.stop();
      if (error instanceof StartupError) throw error;
      throw new StartupError(`Cannot start from ${config.dataDir}: ${messageOf(error)}`, { cause: error });
    }
  }

  get nodeId(): number {
    return this.#services!.nodeId;
  }

  get kafkaAddresses(): readonly Address[] {
    return this.#ports.kafka;
  }

  get httpAddress(): Address {
    return this.#ports.http;
  }

  /** Resolves after `stop`, and rejects if the broker stopped itself because its disk failed. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  stop(): Promise<void> {
    return this.#stopping ??= this.#parts.disposeAsync().then(
      () => this.#failure ? this.#stopped.reject(this.#failure) : this.#stopped.resolve(),
      this.#stopped.reject,
    );
  }

  async #start(): Promise<void> {
    const { config, host } = this;
    const parts = this.#parts;
    const kafkaServer = Promise.withResolvers<KafkaServer | undefined>();
    parts.defer(() => kafkaServer.resolve(undefined));
    this.#ports = parts.use(
      await bindPorts(host.network, config, {
        kafka: (connection, listener) =>
          kafkaServer.promise.then((server) => server ? server.accept(connection, listener) : connection.close()),
        http: httpApp(config, () => this.#stopping ? undefined : this.#services).fetch,
      }),
    );

    const directory = parts.use(await DataDirectory.open(host, config.dataDir));
    if (directory.identity.clusterId === null) await directory.updateIdentity({ clusterId: randomId(host) });
    const metadata = parts.adopt(await Metadata.open(directory), (metadata) => metadata.close());
    const nodeId = chooseNodeId(config, metadata);
    const logs = parts.adopt(await LogStore.open(directory), (logs) => logs.close({ checkpoint: true }));
    const { directoryId } = directory.identity;
    await metadata.submit({ kind: "register", nodeId, directoryId, endpoints: this.#ports.endpoints });

    const replicas = new Replicas(directory, logs, config, metadata, nodeId);
    const groups = new GroupCoordinator({ host, config, nodeId, metadata, replicas });
    const requestMemory = parts.use(new RequestMemory(host.clock, config.settings["socket.request.max.bytes"]));
    const services = {
      requestMemory,
      host,
      config,
      nodeId,
      metadata,
      replicas,
      groups,
      producerIds: new ProducerIds(metadata),
    };
    const kafka = new KafkaServer(services);
    const stopping = new AbortController();
    const housekeeping = keepHouse(directory, config, replicas, stopping.signal);
    parts.defer(async () => {
      stopping.abort();
      const requestsEnded = kafka.close();
      groups.close();
      await Promise.all([replicas.close(), metadata.close(), requestsEnded, housekeeping]);
    });

    replicas.start();
    await replicas.settled();
    this.#services = services;
    kafkaServer.resolve(kafka);
    directory.failure.then((failure) => {
      this.#failure = failure;
      this.stop();
    });
  }
}

function chooseNodeId({ nodeId, dataDir }: BrokerConfig, { image }: Metadata): number {
  const [storedId] = image.nodes.keys();
  if (storedId !== undefined && nodeId !== undefined && nodeId !== storedId) {
    throw new StartupError(
      `Cannot start as node ${nodeId}: ${dataDir} belongs to node ${storedId}; remove node.id or pass a different --data-dir`,
    );
  }
  return storedId ?? nodeId ?? 1;
}
