import { shareAcknowledgeApi } from "../../protocol/messages/share_acknowledge.ts";
import { shareFetchApi } from "../../protocol/messages/share_fetch.ts";
import { recordsOf } from "./records.ts";

/** One member's share session on one connection, about one partition. An acknowledgement is `[first, last, ...types]`. */
export class ShareSession {
  epoch = 0;

  constructor(public client, public groupId, public memberId, public topicId, public partitionIndex = 0) {}

  /** `delivered` has the acquired records with their delivery counts, and `ranges` is `[first, last, count]` for each run. */
  async fetch({ acknowledge = [], ...options } = {}) {
    const limits = { maxWaitMs: 0, minBytes: 1, maxRecords: 500, batchSize: 500 };
    const reply = await this.#call(shareFetchApi, acknowledge, { ...limits, ...options });
    const ranges = (reply.acquiredRecords ?? []).map((it) => [it.firstOffset, it.lastOffset, it.deliveryCount]);
    const delivered = recordsOf(reply.records ?? new Uint8Array()).flatMap((record) => {
      const range = ranges.find(([first, last]) => first <= record.offset && record.offset <= last);
      return range ? [{ ...record, deliveryCount: range[2] }] : [];
    });
    return { ...reply, ranges, delivered, values: delivered.map(({ value }) => value) };
  }

  acknowledge(acknowledgements, options = {}) {
    return this.#call(shareAcknowledgeApi, acknowledgements, options);
  }

  /** Returns the partition's part of the response, laid over the rest. */
  async #call(api, acknowledgements, options) {
    const { groupId, memberId, topicId, partitionIndex } = this;
    const acknowledgementBatches = acknowledgements
      .map(([firstOffset, lastOffset, ...acknowledgeTypes]) => ({ firstOffset, lastOffset, acknowledgeTypes }));
    const topics = [{ topicId, partitions: [{ partitionIndex, acknowledgementBatches }] }];
    const request = { groupId, memberId, shareSessionEpoch: this.epoch, topics, ...options };
    const response = await this.client.call(api, request);
    if (!response.errorCode) this.epoch++;
    return { acknowledgeErrorCode: 0, ...response, ...response.responses[0]?.partitions[0] };
  }
}
