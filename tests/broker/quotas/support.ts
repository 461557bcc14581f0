import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterClientQuotasApi } from "../../../protocol/messages/alter_client_quotas.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { batchOf } from "../../support/records.ts";

/** `entity` is like `{ user: "till", "client-id": null }`. A rate of null is removed. */
export function entryOf(entity, rates) {
  return {
    entity: Object.entries(entity).map(([entityType, entityName]) => ({ entityType, entityName })),
    ops: Object.entries(rates).map(([key, value]) => ({ key, value: value ?? 0, remove: value === null })),
  };
}

export async function tryQuota(client, entity, rates, options = {}) {
  return (await client.call(alterClientQuotasApi, { entries: [entryOf(entity, rates)], ...options })).entries[0];
}

export async function setQuota(client, entity, rates) {
  const { errorCode, errorMessage } = await tryQuota(client, entity, rates);
  assert.equal(errorCode, ErrorCode.None, errorMessage);
}

/** Writes a record of about that size to `orders`, and returns the throttle time. */
export async function write(client, bytes) {
  const topicData = [{ name: "orders", partitionData: [{ index: 0, records: batchOf(["1".repeat(bytes)]) }] }];
  const { responses, throttleTimeMs } = await client.call(produceApi, { acks: -1, timeoutMs: 30_000, topicData }, 12);
  assert.equal(responses[0].partitionResponses[0].errorCode, ErrorCode.None);
  return throttleTimeMs;
}

/** In virtual time. */
export async function secondsFor(host, work) {
  const startMs = host.clock.monotonicMs();
  await work();
  return (host.clock.monotonicMs() - startMs) / 1000;
}

export function assertWithin(value, least, most) {
  assert(value >= least && value <= most, `${value} is outside ${least} to ${most}`);
}
