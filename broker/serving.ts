import type { DataDirectory } from "../storage/data_directory.ts";
import { DiskSpace } from "../storage/disk_space.ts";
import type { LogStore } from "../storage/log_store.ts";
import type { Peers } from "./peers/peers.ts";
import { serveAsRelay } from "./peers/relay.ts";
import type { BrokerConfig } from "./config/mod.ts";
import { GroupCoordinator } from "./coordinators/groups/coordinator.ts";
import { serveGroupsToPeers } from "./access/groups.ts";
import { KafkaServer } from "./kafka/server.ts";
import { lossLogOf } from "./cluster/loss_log.ts";
import type { Metadata } from "./cluster/metadata.ts";
import { meterChanges } from "./status/changes.ts";
import { diskProblemsOf } from "./status/disks.ts";
import type { Meters } from "./base/meters.ts";
import { serveVitalsToPeers } from "./status/vitals.ts";
import { Batcher } from "./access/batcher.ts";
import { replicaConditions } from "./partitions/conditions.ts";
import { answerAboutEpochs } from "./partitions/leader_check.ts";
import { serveFollowers } from "./replication/feed.ts";
import { Following } from "./replication/following.ts";
import { describeLogsToPeers, handOverRecords } from "./replication/former_replica.ts";
import { keepHouse } from "./housekeeping/mod.ts";
import { Replicas } from "./partitions/replicas.ts";
import { acceptRescued } from "./replication/rescue.ts";
import { Router } from "./access/router.ts";
import { type HttpServices, httpServicesOf } from "./http/services.ts";
import { RequestMemory } from "./base/request_memory.ts";
import type { Guard } from "./security/guard.ts";
import type { Services } from "./services.ts";
import type { Problems } from "./base/problems.ts";
import { TransactionCoordinator } from "./coordinators/transactions/coordinator.ts";
import { Participant } from "./coordinators/transactions/participant.ts";
import { reportLateRecords } from "./uplink/late_records.ts";
import { keepForwarding } from "./uplink/mod.ts";

/** The parts of a broker that exist only once it has registered, and so has an id and a current image. */
export class Serving {
  readonly services: Services;
  readonly kafka: KafkaServer;
  readonly http: HttpServices;
  readonly #following: Following;
  readonly #stopping = new AbortController();
  readonly #uplink: Disposable;
  readonly #housekeeping: Promise<void>;

  constructor(
    directory: DataDirectory,
    logs: LogStore,
    config: BrokerConfig,
    peers: Peers,
    metadata: Metadata,
    guard: Guard,
    meters: Meters,
    problems: Problems,
    nodeId: number,
  ) {
    const { host } = directory;
    const maxBytes = config.settings["disk.max.bytes"];
    const space = new DiskSpace(logs, maxBytes < 0 ? Infinity : maxBytes);
    const replicas = new Replicas(
      directory,
      logs,
      { config, metadata, nodeId, peers, space, traffic: meters.traffic },
      {
        handOver: (topic, stored) => handOverRecords({ config, metadata, nodeId, peers, problems }, topic, stored),
        reportUnforwarded: (stored) => reportLateRecords({ metadata, problems }, stored),
      },
    );
    const core = { host, config, nodeId, peers, metadata, guard, meters, problems, replicas };
    const router = new Router(core);
    const groups = new GroupCoordinator(core);
    const transactions = new TransactionCoordinator(core);
    this.services = {
      ...core,
      logs,
      space,
      router,
      batcher: new Batcher(host, router),
      groups,
      transactions,
      participant: new Participant({ ...core, groups, transactions }),
      requestMemory: new RequestMemory(host.clock, config.settings["socket.request.max.bytes"]),
    };
    this.kafka = new KafkaServer(this.services);
    this.http = httpServicesOf(this.services);
    this.#following = new Following(core);
    this.#housekeeping = keepHouse(directory, this.services, this.#stopping.signal);
    serveAsRelay(peers);
    answerAboutEpochs(core);
    acceptRescued(core);
    describeLogsToPeers(peers, replicas);
    serveGroupsToPeers(this.services);
    serveVitalsToPeers(this.services);
    meterChanges(this.services);
    serveFollowers(host, peers, metadata, replicas);
    peers.onTick(() => replicas.all().forEach((partition) => partition.reviewIsr()));
    problems.watch(() => diskProblemsOf(this.services));
    problems.watch(() => replicaConditions(this.services));
    problems.deliverTo(lossLogOf(metadata, nodeId));
    replicas.start();
    this.#uplink = keepForwarding(this.services, directory.identity);
  }

  async close(): Promise<void> {
    const { groups, transactions, replicas, router, requestMemory } = this.services;
    const requestsEnded = this.kafka.close();
    this.#stopping.abort();
    this.#uplink[Symbol.dispose]();
    router.close();
    groups.close();
    transactions.close();
    await Promise.all([this.#following.close(), replicas.close(), requestsEnded, this.#housekeeping]);
    requestMemory[Symbol.dispose]();
    this.http.slowReaders[Symbol.dispose]();
  }
}
