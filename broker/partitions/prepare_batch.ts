/** Checks a client's batch against its topic's settings, and puts it in the topic's codec. */
import type { Clock } from "../../host/mod.ts";
import { type BatchHeader, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { isKeyed } from "../../protocol/keyed_batch.ts";
import { isQuickToCompress, recompressAtOnce } from "../../protocol/recompress.ts";
import { type BatchMemory, validateProducedBatch } from "../../protocol/validate_batch.ts";
import type { Log } from "../../storage/log.ts";
import type { TopicConfig } from "../config/mod.ts";
import { compressionOf, type Recompressor } from "./recompressor.ts";
import { timestampBoundsOf } from "./timestamp_bounds.ts";

export interface BatchOptions {
  readonly allowZstd: boolean;
  /** Set if a broker built the batch, and has already checked its records against the topic's settings. */
  readonly isBuiltByBroker: boolean;
  readonly memory?: BatchMemory;
  /** Set if its request has kept the thread for so long that even a quick recompression must let others in first. */
  readonly mustYield?: boolean;
  /** Aborted once nobody wants the write any more. */
  readonly abandoned?: AbortSignal;
}

interface Target {
  readonly config: TopicConfig;
  readonly log: Log;
  checkLeader(): void;
}

/** Calls `use` with the batch to store, or throws. Only a long recompression makes that wait, and returns a promise. */
export function prepareBatch(
  node: { readonly clock: Clock; readonly recompressor: Recompressor },
  partition: Target,
  batch: Uint8Array,
  header: BatchHeader,
  options: BatchOptions,
  use: (prepared: Uint8Array) => void,
): Promise<void> | undefined {
  const { config, log } = partition;
  if (isKeyed(header) && !options.isBuiltByBroker) {
    throw new KafkaError(ErrorCode.InvalidRecord, "Producer ids of -2^62 and below are the broker's own");
  }
  // A setting that has changed since a batch was stored must not turn its retry into a failure.
  const isRetry = log.producers.findOriginal(header) !== undefined;
  const isExempt = options.isBuiltByBroker || isRetry;
  const compression = isRetry ? undefined : compressionOf(config);
  const isInOtherCodec = compression !== undefined && compression.codec !== header.codec;
  let recordBytes = 0;
  let recompressed: Uint8Array | undefined;
  // Even an exempt batch must be well formed, or followers would refuse it and ask for it again without end.
  validateProducedBatch(batch, {
    maxBytes: isExempt ? batch.length : config["max.message.bytes"],
    memory: isExempt ? undefined : options.memory,
    allowZstd: options.allowZstd,
    requireKeys: !isExempt && config["cleanup.policy"].includes("compact"),
    timestamps: isExempt ? undefined : timestampBoundsOf(config, node.clock),
    maxRecordBytes: isExempt ? undefined : config["max.decompressed.message.bytes"],
    onValid: !isInOtherCodec ? undefined : (records) => {
      recordBytes = records.length;
      if (options.mustYield || !isQuickToCompress(recordBytes, compression)) return;
      recompressed = recompressAtOnce(batch, records, compression);
    },
  }, header);
  if (!isInOtherCodec) return void use(batch);
  if (recompressed) return void use(versionThatFits(partition, batch, recompressed, options));
  return node.recompressor.run({
    batch,
    recordBytes,
    compression,
    maxBytes: config["max.message.bytes"],
    memory: options.memory,
    check() {
      partition.checkLeader();
      if (options.abandoned?.aborted) throw new KafkaError(ErrorCode.RequestTimedOut, "The client has gone");
    },
    use: (recompressed) => use(versionThatFits(partition, batch, recompressed, options)),
  });
}

function versionThatFits(
  { config, log }: Target,
  sent: Uint8Array,
  recompressed: Uint8Array | undefined,
  { isBuiltByBroker }: BatchOptions,
): Uint8Array {
  const maxBytes = config["max.message.bytes"];
  if (recompressed && recompressed.length <= maxBytes) return recompressed;
  // The broker fills its own batches to the limit, and records that do not compress must not fail for that.
  if (isBuiltByBroker || log.producers.findOriginal(readBatchHeader(sent))) return sent;
  throw new KafkaError(
    ErrorCode.MessageTooLarge,
    `With compression.type=${config["compression.type"]}, the batch is over the max.message.bytes of ${maxBytes}`,
  );
}
