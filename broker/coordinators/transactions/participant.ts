/**
 * A partition leader's part in transactions. A write may open one only once the coordinator has confirmed that a marker will
 * follow, and a marker may close only the one that it was meant for. Either message can be overtaken on its way, so each
 * carries a stamp, and one that is older than another for the same producer is ignored.
 */
import { ErrorCode, errorFields, ignoreRefusal, KafkaError } from "../../../protocol/errors.ts";
import { encodeMarker, type Marker } from "../../../protocol/marker.ts";
import { callNode } from "../../cluster/call_node.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import { notLeader, type Partition } from "../../partitions/partition.ts";
import type { Replicas } from "../../partitions/replicas.ts";
import type { ShardDependencies, ShardLog } from "../runtime/shard_log.ts";
import { type Admission, askAdmission, type MarkerRequest, type Stamp, writeMarker } from "./messages.ts";
import type { Producer } from "./transitions.ts";

const MARKER_TIMEOUT_MS = 5000;
const SPARE_STAMPS = 1000;

interface Dependencies extends ShardDependencies {
  readonly replicas: Replicas;
  /** The group coordinator, through which markers for `__consumer_offsets` are written. */
  readonly groups: { serving(): { log: Pick<ShardLog<unknown>, "partition" | "appendMarker" | "committed"> }[] };
  readonly transactions: { nodeOf(transactionalId: string): number };
}

/** Whether the producer may add to the partition without asking. */
export function isInTransaction({ log }: Partition, { producerId, producerEpoch }: Producer): boolean {
  return log.transactions.open.has(producerId) && log.producers.get(producerId)?.epoch === producerEpoch;
}

export class Participant {
  /** The latest stamp by producer id. */
  readonly #stamps = new WeakMap<Partition, Map<number, Stamp>>();

  constructor(private readonly dependencies: Dependencies) {
    dependencies.peers.handle(writeMarker, (request) => this.#handleMarkerRequest(request));
  }

  /** Calls `write` at a moment when the producer may. Throws CoordinatorNotAvailable for all that a retry may mend. */
  async admit<Result>(
    partition: Partition,
    admission: Admission,
    write: () => Result | Promise<Result>,
  ): Promise<Result> {
    if (isInTransaction(partition, admission)) return await write();
    const { id: { topicId, index }, leaderEpoch } = partition;
    const coordinator = this.dependencies.transactions.nodeOf(admission.transactionalId);
    const stamp = await callNode(this.dependencies, coordinator, askAdmission, { ...admission, topicId, index })
      .catch((error) => Promise.reject(forProducer(errorFields(error), partition)));
    if (partition.leaderEpoch !== leaderEpoch) throw notLeader(partition.name);
    const { producers, transactions } = partition.log;
    const hasOrphan = transactions.open.has(admission.producerId) &&
      (producers.get(admission.producerId)?.epoch ?? 0) < admission.producerEpoch;
    const isLatest = this.#advanceStamp(partition, admission.producerId, stamp);
    // The coordinator has forgotten the older epoch's transaction, and the next marker would commit that one too.
    if (isLatest && hasOrphan) await this.abortOrphan(partition, admission.producerId).catch(ignoreRefusal);
    if (!isLatest || hasOrphan) {
      throw new KafkaError(ErrorCode.CoordinatorNotAvailable, "The transaction changed while this write was checked");
    }
    return await write();
  }

  /** For an open transaction that no coordinator will end. Throws a `KafkaError`. */
  async abortOrphan(partition: Partition, producerId: number): Promise<void> {
    const { producers, transactions } = partition.log;
    const firstOffset = transactions.open.get(producerId);
    const { epoch: producerEpoch = 0, lastMarker } = producers.get(producerId) ?? {};
    const coordinatorEpoch = lastMarker?.coordinatorEpoch ?? 0;
    await this.#appendMarker(partition, { producerId, producerEpoch, isCommit: false, coordinatorEpoch });
    this.dependencies.host.logger.warn(
      `Aborted the transaction at offset ${firstOffset} of ${partition.name}: no coordinator knows of it`,
    );
  }

  /** Appends before it returns, and resolves once the marker is committed. */
  async #appendMarker(partition: Partition, marker: Marker): Promise<void> {
    const { groups, host: { clock } } = this.dependencies;
    let errorCode: ErrorCode;
    if (partition.id.topicName === OFFSETS_TOPIC) {
      // Its offsets become visible by way of the group coordinator, which must see the marker in its place.
      const shard = groups.serving().find(({ log }) => log.partition === partition);
      errorCode = shard ? shard.log.appendMarker(marker) || await shard.log.committed() : ErrorCode.NotCoordinator;
    } else errorCode = await partition.append(encodeMarker(marker, clock.wallMs()), -1).acknowledged(MARKER_TIMEOUT_MS);
    if (errorCode) throw new KafkaError(errorCode, `The marker was not committed to ${partition.name}`);
  }

  async #handleMarkerRequest(request: MarkerRequest): Promise<void> {
    const partition = this.dependencies.replicas.leader({ id: request.topicId }, request.index, request.leaderEpoch);
    const isOutdated = request.producerEpoch < (partition.log.producers.get(request.producerId)?.epoch ?? 0);
    // An overtaken request is safe to ignore: its transaction has ended here already, or a newer coordinator will end it.
    if (!isOutdated && this.#advanceStamp(partition, request.producerId, request)) {
      await this.#appendMarker(partition, request);
    }
  }

  /** Makes the stamp the producer's latest, or returns false if it has been overtaken. */
  #advanceStamp(partition: Partition, producerId: number, { coordinatorEpoch, offset }: Stamp): boolean {
    const { producers } = partition.log;
    const stamps = this.#stamps.get(partition) ?? new Map<number, Stamp>();
    const latest = stamps.get(producerId);
    if (coordinatorEpoch < (producers.get(producerId)?.lastMarker?.coordinatorEpoch ?? 0)) return false;
    if (latest && (coordinatorEpoch - latest.coordinatorEpoch || offset - latest.offset) < 0) return false;
    if (stamps.size > producers.size + SPARE_STAMPS) {
      for (const id of stamps.keys()) if (!producers.get(id)) stamps.delete(id);
    }
    this.#stamps.set(partition, stamps.set(producerId, { coordinatorEpoch, offset }));
    return true;
  }
}

function forProducer({ errorCode, errorMessage }: ReturnType<typeof errorFields>, { name }: Partition): KafkaError {
  switch (errorCode) {
    case ErrorCode.ProducerFenced:
      return new KafkaError(
        ErrorCode.InvalidProducerEpoch,
        "The transaction has ended or timed out, or a newer producer has its id",
      );
    case ErrorCode.InvalidProducerIdMapping:
      return new KafkaError(errorCode, "The transactional id has expired, or belongs to another producer id");
    case ErrorCode.TransactionAbortable:
      return new KafkaError(errorCode, `${name} is not part of an open transaction of this producer`);
    default:
      return new KafkaError(ErrorCode.CoordinatorNotAvailable, `Cannot check the transaction: ${errorMessage}`);
  }
}
