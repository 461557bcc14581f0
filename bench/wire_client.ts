/** Sends ready-made batches to partition 0 of a topic, at a small part of what a client library would cost. */
import assert from "node:assert/strict";
import { Serial } from "../host/async.ts";
import { denoHost } from "../host/deno/mod.ts";
import type { Connection } from "../host/mod.ts";
import { frameRequest, readResponse } from "../protocol/api.ts";
import { readBatchHeader } from "../protocol/batch.ts";
import type { Codec } from "../protocol/compression/mod.ts";
import { ErrorCode } from "../protocol/errors.ts";
import { FrameReader, lendFreshBuffer } from "../protocol/frames.ts";
import { fetchApi } from "../protocol/messages/fetch.ts";
import { produceApi } from "../protocol/messages/produce.ts";
import { encodeBatch } from "../protocol/records.ts";
import type { Target } from "./contenders.ts";

/** The last version of both APIs that names topics. */
export const HEADER = { version: 12, correlationId: 0, clientId: "bench" };

export function batchOf(records: number, valueBytes: number, keyOf?: () => string): Uint8Array {
  const value = new Uint8Array(valueBytes).fill(120);
  return encodeBatch(Array.from({ length: records }, () => (
    { key: keyOf ? new TextEncoder().encode(keyOf()) : null, value, timestamp: Date.now() }
  )));
}

/** Its values are text that compresses about as well as real JSON. */
export function compressedBatchOf(records: number, valueBytes: number, codec: Codec): Uint8Array {
  let seed = 1;
  const random = (limit: number) => (seed = seed * 48_271 % (2 ** 31 - 1)) % limit;
  const reading = () => `{"sensor":"door-${random(100)}","at":${random(1e6)},"value":0.${random(1000)}}`;
  const batch = Array.from({ length: records }, () => {
    let text = "";
    while (text.length < valueBytes) text += reading();
    return { key: null, value: new TextEncoder().encode(text.slice(0, valueBytes)), timestamp: Date.now() };
  });
  return encodeBatch(batch, { codec });
}

export class WireClient implements Disposable {
  readonly #frames: FrameReader;
  readonly #sends = new Serial();
  readonly #reads = new Serial();

  private constructor(private readonly connection: Connection, private readonly topic: string) {
    this.#frames = new FrameReader(connection, 2 ** 30, lendFreshBuffer);
  }

  static async connect({ bootstrapServers }: Target, topic: string): Promise<WireClient> {
    const [host, port] = bootstrapServers.split(":");
    return new WireClient(await denoHost(console).network.connect({ host, port: Number(port) }, 10_000), topic);
  }

  /** With acks=all. Calls may overlap. */
  async produce(records: Uint8Array): Promise<void> {
    const topicData = [{ name: this.topic, partitionData: [{ index: 0, records }] }];
    const frame = await this.#exchange(frameRequest(produceApi, HEADER, { acks: -1, timeoutMs: 60_000, topicData }));
    assert.equal(readResponse(frame, produceApi, HEADER).responses[0].partitionResponses[0].errorCode, ErrorCode.None);
  }

  /** Fetches the one batch that holds the offset. */
  async seek(fetchOffset: number): Promise<void> {
    const { baseOffset, nextOffset } = readBatchHeader(await this.fetch(fetchOffset, 1));
    assert.ok(baseOffset <= fetchOffset && fetchOffset < nextOffset, "The fetch returned another batch");
  }

  /** Kafka may end the batches with a part of one. */
  async fetch(fetchOffset: number, partitionMaxBytes: number): Promise<Uint8Array> {
    const topics = [{ topic: this.topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes }] }];
    const request = { maxWaitMs: 1000, minBytes: 1, isolationLevel: 0, topics };
    const frame = await this.#exchange(frameRequest(fetchApi, HEADER, request));
    const [{ errorCode, records }] = readResponse(frame, fetchApi, HEADER).responses[0].partitions;
    assert.equal(errorCode, ErrorCode.None);
    return records!;
  }

  [Symbol.dispose](): void {
    this.connection.close();
  }

  async #exchange(request: ReturnType<typeof frameRequest>): Promise<Uint8Array> {
    const [, frame] = await Promise.all([
      this.#sends.run(() => this.connection.send(request)),
      this.#reads.run(async () => (await this.#frames.read())?.slice()),
    ]);
    assert.ok(frame, "The broker closed the connection");
    return frame;
  }
}
