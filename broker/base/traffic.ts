/** Bytes are those of record batches, as stored. */
export class Flow {
  bytesIn = 0;
  bytesOut = 0;
  recordsIn = 0;
  recordsOut = 0;
}

/** What clients have written and read, over Kafka or HTTP. Replication does not count. */
export class Traffic {
  /** Includes topics that have been deleted since. */
  readonly total = new Flow();
  readonly byTopicId = new Map<string, Flow>();

  countIn(topicId: string, bytes: number, records: number): void {
    const flow = this.#flowOf(topicId);
    flow.bytesIn += bytes;
    flow.recordsIn += records;
    this.total.bytesIn += bytes;
    this.total.recordsIn += records;
  }

  countOut(topicId: string, bytes: number, records: number): void {
    const flow = this.#flowOf(topicId);
    flow.bytesOut += bytes;
    flow.recordsOut += records;
    this.total.bytesOut += bytes;
    this.total.recordsOut += records;
  }

  forgetDeletedTopics(topicsById: ReadonlyMap<string, unknown>): void {
    for (const topicId of this.byTopicId.keys()) if (!topicsById.has(topicId)) this.byTopicId.delete(topicId);
  }

  #flowOf(topicId: string): Flow {
    return this.byTopicId.getOrInsertComputed(topicId, newFlow);
  }
}

function newFlow(): Flow {
  return new Flow();
}
