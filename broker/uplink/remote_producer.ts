/**
 * Writes to the remote, in transactions or merely in order. It never sends a record twice: after any failure it is given
 * up, and the next one fences it. It speaks the transaction protocol from before KIP-890, which every broker has.
 */
import { invariant } from "../../host/invariant.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { type BatchHeader, Codec } from "../../protocol/batch.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import { type Client, KeyType } from "../../protocol/client/client.ts";
import { accepted, errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, errorFields, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { addPartitionsToTxnApi } from "../../protocol/messages/add_partitions_to_txn.ts";
import { endTxnApi } from "../../protocol/messages/end_txn.ts";
import { initProducerIdApi } from "../../protocol/messages/init_producer_id.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch, type NewRecord, sequenceAfter } from "../../protocol/records.ts";
import { free } from "../../protocol/writer.ts";
import type { RemoteTopic } from "./remote_topics.ts";

const PRODUCE_VERSION = 11;
const END_TXN_VERSION = 4;
const BEGIN_RETRY_MS = 50;
const BEGIN_TIMEOUT_MS = 10_000;
const REFUSALS_OF_TRANSACTIONS = [
  ErrorCode.TransactionalIdAuthorizationFailed,
  ErrorCode.UnsupportedVersion,
  ErrorCode.InvalidRequest,
  ErrorCode.CoordinatorNotAvailable,
];

export interface Target {
  readonly topic: RemoteTopic;
  readonly index: number;
}

export interface Batch extends Target {
  readonly records: readonly NewRecord[];
}

export interface Refusal {
  readonly error: KafkaError;
  /** The size of the batch as it was sent. */
  readonly bytes: number;
  /** The reason for each record that the remote names, by its index in the batch. */
  readonly reasons: ReadonlyMap<number, string | null>;
}

interface ProducerOptions {
  /** Null for no transactions. */
  readonly transactionalId: string | null;
  /** For a transaction, and for each request. */
  readonly timeoutMs: number;
  readonly codec: Codec;
}

export class RemoteProducer {
  /** By remote partition. */
  readonly #sequences = new Map<string, number>();
  /** Those that are in flight, and those that were refused. */
  #unacknowledgedBatches = 0;

  private constructor(
    private readonly client: Client,
    private readonly coordinator: BrokerConnection,
    private readonly identity: { producerId: number; producerEpoch: number },
    private readonly options: ProducerOptions,
  ) {}

  /** Resolves once the last transaction under this id has ended, one way or the other. */
  static async start(client: Client, options: ProducerOptions): Promise<RemoteProducer> {
    const { transactionalId, timeoutMs } = options;
    try {
      return await client.retry(async () => {
        const coordinator =
          await (transactionalId === null ? client.any() : client.coordinatorOf(transactionalId, KeyType.Transaction));
        const request = { transactionalId, transactionTimeoutMs: timeoutMs };
        const { producerId, producerEpoch } = accepted(await coordinator.call(initProducerIdApi, request));
        return new RemoteProducer(client, coordinator, { producerId, producerEpoch }, options);
      });
    } catch (error) {
      const { errorCode, errorMessage } = errorFields(error);
      if (transactionalId === null || !REFUSALS_OF_TRANSACTIONS.includes(errorCode)) throw error;
      throw new KafkaError(
        errorCode,
        `The remote refuses transactions (${errorMessage}), so nothing is forwarded; have it allow the transactional id ` +
          `${transactionalId}, or set uplink.delivery=at-least-once`,
      );
    }
  }

  get isTransactional(): boolean {
    return this.options.transactionalId !== null;
  }

  hasWritten({ producerId, producerEpoch }: BatchHeader): boolean {
    return producerId === this.identity.producerId && producerEpoch === this.identity.producerEpoch;
  }

  /** Returns the topics that the remote refuses. If there are any, the transaction has not begun. */
  async begin(targets: readonly Target[]): Promise<Map<string, KafkaError>> {
    const { options: { transactionalId }, identity: { producerId, producerEpoch } } = this;
    if (transactionalId === null) return new Map();
    const request = {
      v3AndBelowTransactionalId: transactionalId,
      v3AndBelowProducerId: producerId,
      v3AndBelowProducerEpoch: producerEpoch,
      v3AndBelowTopics: Array.from(
        Map.groupBy(targets, ({ topic }) => topic.name),
        ([name, targets]) => ({ name, partitions: [...new Set(targets.map(({ index }) => index))] }),
      ),
    };
    const policy = {
      backoff: new Backoff(BEGIN_RETRY_MS),
      timeoutMs: BEGIN_TIMEOUT_MS,
      signal: this.client.closed,
      // A commit is answered before its markers are written, and only then can the next transaction begin. Any other
      // failure ends the session.
      isRetriable: (error: unknown) => isRefusal(error, ErrorCode.ConcurrentTransactions),
    };
    return await retry(this.client.host.clock, policy, async () => {
      const refused = new Map<string, KafkaError>();
      const response = await this.coordinator.call(addPartitionsToTxnApi, request);
      for (const { name, resultsByPartition } of response.resultsByTopicV3AndBelow) {
        for (const { partitionErrorCode: errorCode } of resultsByPartition) {
          const isOfTopic = [ErrorCode.TopicAuthorizationFailed, ErrorCode.UnknownTopicOrPartition].includes(errorCode);
          if (isOfTopic) refused.set(name, errorOf({ errorCode }));
          else if (errorCode !== ErrorCode.OperationNotAttempted) accepted({ errorCode });
        }
      }
      return refused;
    });
  }

  /** Sends at most one batch for each partition, in one request to each leader, without waiting for earlier ones. */
  send<Sent extends Batch>(batches: readonly Sent[]): { bytes: number; refusals: Promise<Map<Sent, Refusal>> } {
    const { transactionalId, timeoutMs } = this.options;
    const encoded = batches.map((batch) => ({ batch, records: this.#encode(batch) }));
    const refusals = new Map<Sent, Refusal>();
    this.#unacknowledgedBatches += batches.length;
    const answers = Array.from(
      Map.groupBy(encoded, ({ batch }) => batch.topic.leaders[batch.index]),
      ([leader, parts]) => {
        const topicData = Array.from(Map.groupBy(parts, ({ batch }) => batch.topic.name), ([name, parts]) => (
          { name, partitionData: parts.map(({ batch: { index }, records }) => ({ index, records })) }
        ));
        const unanswered = new Map(parts.map((part) => [`${part.batch.index} ${part.batch.topic.name}`, part]));
        const refuse = ({ batch, records }: typeof parts[0], error: KafkaError, reasons: Refusal["reasons"]) =>
          refusals.set(batch, { error, bytes: records.length, reasons });
        const refuseRest = (error: KafkaError) => unanswered.forEach((part) => refuse(part, error, new Map()));
        return leader.call(produceApi, { transactionalId, acks: -1, timeoutMs, topicData }, {
          maxVersion: PRODUCE_VERSION,
          timeoutMs,
        })
          .then(({ responses }) => {
            for (const { name, partitionResponses } of responses) {
              for (const { index, recordErrors, ...outcome } of partitionResponses) {
                const part = unanswered.get(`${index} ${name}`);
                unanswered.delete(`${index} ${name}`);
                const reasons = new Map(recordErrors.map((it) => [it.batchIndex, it.batchIndexErrorMessage]));
                if (part && outcome.errorCode) refuse(part, this.#explain(errorOf(outcome)), reasons);
              }
            }
            refuseRest(new KafkaError(ErrorCode.UnknownServerError, "The remote's answer left a partition out"));
            for (const { records } of parts) free(records);
          }, refuseRest);
      },
    );
    return {
      bytes: encoded.reduce((sum, { records }) => sum + records.length, 0),
      refusals: Promise.all(answers).then(() => {
        this.#unacknowledgedBatches -= batches.length - refusals.size;
        return refusals;
      }),
    };
  }

  /** Call once every batch is acknowledged. If this throws, the transaction may have been committed all the same. */
  async commit(): Promise<void> {
    invariant(this.#unacknowledgedBatches === 0, "The uplink would commit past records that the remote lacks");
    const { transactionalId } = this.options;
    if (transactionalId === null) return;
    const request = { transactionalId, ...this.identity, committed: true };
    accepted(await this.coordinator.call(endTxnApi, request, { maxVersion: END_TXN_VERSION }));
  }

  #explain(error: KafkaError): KafkaError {
    const { codec } = this.options;
    // A policy has no code for codecs, and may as well be about something else.
    const mayBeOfCodec = isRefusal(error, ErrorCode.UnsupportedCompressionType, ErrorCode.PolicyViolation);
    if (!mayBeOfCodec || codec === Codec.None) return error;
    return new KafkaError(
      error.code,
      `${error.message}; if the remote refuses ${Codec[codec].toLowerCase()}, change uplink.compression.type`,
    );
  }

  #encode({ topic, index, records }: Batch): Uint8Array {
    const { transactionalId, codec } = this.options;
    const baseSequence = this.#sequences.get(`${index} ${topic.name}`) ?? 0;
    this.#sequences.set(`${index} ${topic.name}`, sequenceAfter(baseSequence, records.length));
    return encodeBatch(records, { ...this.identity, baseSequence, codec, transactional: transactionalId !== null });
  }
}
