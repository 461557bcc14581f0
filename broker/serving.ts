import type { DataDirectory } from "../storage/data_directory.ts";
import { DiskSpace } from "../storage/disk_space.ts";
import type { LogStore } from "../storage/log_store.ts";
import { Batcher } from "./access/batcher.ts";
import { KeyedWrites } from "./access/keyed_writes.ts";
import { serveGroupsToPeers } from "./access/groups.ts";
import { serveShareStateToPeers } from "./access/share_state.ts";
import { Quotas } from "./access/quotas.ts";
import { Router } from "./access/router.ts";
import { LogLevel } from "./admin/log_level.ts";
import { JobDesk } from "./access/share/job_desk.ts";
import { SharePartitions } from "./access/share/share_partitions.ts";
import { Backups } from "./backup/backups.ts";
import { serveBackupsToPeers } from "./backup/source.ts";
import type { MemoryBudget } from "./base/memory_budget.ts";
import type { Meters } from "./base/meters.ts";
import type { Problems } from "./base/problems.ts";
import { RequestMemory } from "./base/request_memory.ts";
import { lossLogOf } from "./cluster/loss_log.ts";
import type { Metadata } from "./cluster/metadata.ts";
import type { BrokerConfig } from "./config/mod.ts";
import { GroupCoordinator } from "./coordinators/groups/coordinator.ts";
import { TransactionCoordinator } from "./coordinators/transactions/coordinator.ts";
import { Participant } from "./coordinators/transactions/participant.ts";
import { keepCopying } from "./downlink/mod.ts";
import { LogMoves } from "./housekeeping/log_moves.ts";
import { keepHouse } from "./housekeeping/mod.ts";
import { type HttpServices, httpServicesOf } from "./http/services.ts";
import { KafkaServer } from "./kafka/server.ts";
import { replicaConditions } from "./partitions/conditions.ts";
import { answerAboutEpochs } from "./partitions/leader_check.ts";
import { Recompressor } from "./partitions/recompressor.ts";
import { Replicas } from "./partitions/replicas.ts";
import type { Peers } from "./peers/peers.ts";
import { serveAsRelay } from "./peers/relay.ts";
import { serveFollowers } from "./replication/feed.ts";
import { Following } from "./replication/following.ts";
import { describeLogsToPeers, handOverRecords } from "./replication/former_replica.ts";
import type { KeyAudit } from "./replication/key_audit.ts";
import { acceptRescued } from "./replication/rescue.ts";
import type { Guard } from "./security/guard.ts";
import type { Services } from "./services.ts";
import { diskProblemsOf } from "./status/disks.ts";
import { meterChanges } from "./status/metrics/changes.ts";
import { serveVitalsToPeers } from "./status/vitals.ts";
import { reportLateRecords } from "./uplink/late_records.ts";
import { keepForwarding } from "./uplink/mod.ts";

/** The parts that a node has before it registers, and the id that it is then given. */
interface RegisteredNode {
  readonly config: BrokerConfig;
  readonly nodeId: number;
  readonly directory: DataDirectory;
  readonly logs: LogStore;
  readonly peers: Peers;
  readonly metadata: Metadata;
  readonly guard: Guard;
  readonly meters: Meters;
  readonly memory: MemoryBudget;
  readonly problems: Problems;
  readonly keyAudit: KeyAudit;
}

/** The parts of a broker that exist only once it has registered, and so has an id and a current image. */
export class Serving {
  readonly services: Services;
  readonly kafka: KafkaServer;
  readonly http: HttpServices;
  readonly #following: Following;
  readonly #jobDesk: JobDesk;
  readonly #stopping = new AbortController();
  readonly #uplink: Disposable;
  readonly #downlink: Disposable;
  readonly #chores: Promise<unknown>;

  constructor({ keyAudit, ...node }: RegisteredNode) {
    const { directory } = node;
    const services = this.services = createServices(node);
    const { metadata, nodeId, peers, problems, replicas } = services;
    this.kafka = new KafkaServer(services);
    this.http = httpServicesOf(services);
    this.#following = new Following({ ...services, keyAudit });
    this.#jobDesk = new JobDesk(services, services.sharePartitions);
    const { signal } = this.#stopping;
    this.#chores = Promise.all([keepHouse(directory, services, signal), keyAudit.run(services, signal)]);
    servePeers(services);
    meterChanges(services);
    peers.onTick(() => replicas.all().forEach((partition) => partition.reviewIsr()));
    problems.watch(() => diskProblemsOf(services));
    problems.watch(() => replicaConditions(services));
    problems.deliverTo(lossLogOf(metadata, nodeId));
    replicas.start();
    this.#uplink = keepForwarding(services, directory.identity);
    this.#downlink = keepCopying(services);
  }

  async close(): Promise<void> {
    const { groups, transactions, replicas, router, requestMemory } = this.services;
    const requestsEnded = this.kafka.close();
    this.#stopping.abort();
    this.#uplink[Symbol.dispose]();
    this.#downlink[Symbol.dispose]();
    router.close();
    this.#jobDesk.close();
    groups.close();
    transactions.close();
    await Promise.all([this.#following.close(), replicas.close(), requestsEnded, this.#chores]);
    requestMemory[Symbol.dispose]();
    this.http.slowReaders[Symbol.dispose]();
  }
}

function createServices({ directory, logs, ...node }: Omit<RegisteredNode, "keyAudit">): Services {
  const { config, nodeId, peers, metadata, meters, problems } = node;
  const { host } = directory;
  const maxBytes = config.settings["disk.max.bytes"];
  const space = new DiskSpace(logs, maxBytes < 0 ? Infinity : maxBytes);
  const recompressor = new Recompressor(host.clock, node.memory.shares.requests);
  const replicas = new Replicas(
    directory,
    logs,
    { config, metadata, nodeId, peers, space, traffic: meters.traffic, recompressor },
    {
      handOver: (topic, stored) => handOverRecords({ config, metadata, nodeId, peers, problems }, topic, stored),
      reportUnforwarded: (stored) => reportLateRecords({ metadata, problems }, stored),
    },
  );
  const core = { ...node, host, replicas };
  const router = new Router(core);
  const groups = new GroupCoordinator(core);
  const transactions = new TransactionCoordinator(core);
  return {
    ...core,
    logs,
    space,
    logMoves: new LogMoves({ ...core, logs, space }),
    logLevel: new LogLevel(core),
    router,
    batcher: new Batcher(host, router),
    keyedWrites: new KeyedWrites(core, router),
    quotas: new Quotas(core),
    groups,
    sharePartitions: new SharePartitions({ ...core, groups, router }),
    transactions,
    participant: new Participant({ ...core, groups, transactions }),
    backups: new Backups({ ...core, router }, directory),
    requestMemory: new RequestMemory(host, node.memory.shares.requests),
  };
}

/** Registers the methods that other nodes call, apart from those that a service registers itself. */
function servePeers(services: Services): void {
  const { peers, replicas } = services;
  serveAsRelay(peers);
  answerAboutEpochs(services);
  acceptRescued(services);
  describeLogsToPeers(peers, replicas);
  serveGroupsToPeers(services);
  serveShareStateToPeers(services);
  serveVitalsToPeers(services);
  serveBackupsToPeers(services);
  serveFollowers(services);
}
