import type { ProducerOptions } from "../../protocol/client/producer.ts";
import { ACKS, CODECS } from "../choices.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { tuningOf } from "../tuning.ts";
import { choice, whole } from "../values.ts";

/** Well within the 100 MiB that brokers take in a request. Past that they hang up, and do not say why. */
export const MAX_RECORD_BYTES = 64 * 1024 * 1024;

export interface WritingOptions extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly partition?: number;
  readonly acks?: typeof ACKS[number];
  readonly compression?: typeof CODECS[number];
}

export async function producerOptionsOf(options: WritingOptions): Promise<ProducerOptions<unknown>> {
  const tuning = await tuningOf(options, {
    "acks": (name) => choice(name, ACKS),
    "compression.type": (name) => choice(name, CODECS),
    "batch.size": (name) => whole(name, 1, MAX_RECORD_BYTES),
    "linger.ms": whole,
    "delivery.timeout.ms": whole,
  });
  return {
    acks: ({ "all": -1, "-1": -1, "1": 1, "0": 0 } as const)[options.acks ?? tuning.acks ?? "all"],
    codec: CODECS.indexOf(options.compression ?? tuning["compression.type"] ?? "none"),
    partition: options.partition,
    batchBytes: tuning["batch.size"],
    lingerMs: tuning["linger.ms"],
    deliveryTimeoutMs: tuning["delivery.timeout.ms"],
  };
}
