import { Serial } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import type { Metadata } from "./metadata.ts";

const BLOCK_SIZE = 1000;

/** Hands out producer ids from blocks that the metadata log has set aside, so that no id is ever given twice. */
export class ProducerIds {
  #next = 0;
  #blockEnd = 0;
  readonly #requests = new Serial();

  constructor(private readonly metadata: Metadata) {}

  /** -1 if the controller cannot give any now. */
  nextOrNone(): Promise<number> {
    return this.#requests.run(async () => {
      if (this.#next === this.#blockEnd) {
        const records = await this.metadata.submit({ kind: "allocateProducerIds", count: BLOCK_SIZE });
        this.#blockEnd = records.find((record) => record.kind === "producerIds")!.nextId;
        this.#next = this.#blockEnd - BLOCK_SIZE;
      }
      return this.#next++;
    }).catch((error) => error instanceof KafkaError ? -1 : Promise.reject(error));
  }
}
