import assert from "node:assert/strict";
import { timestampLimitsOf } from "../../../broker/uplink/timestamps.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { recordsIn } from "../../../protocol/records.ts";
import { committedAt } from "../../sim/cluster/uplink.ts";
import { batchOf } from "../../support/records.ts";
import { setPassword } from "../../support/sasl.ts";
import { aclOf } from "../security/support.ts";
import { headersAt, siteWithLogin } from "./support.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** The user lacks DescribeConfigs, and so must take the remote for Kafka with its defaults. */
async function siteWithClock(aheadMs, { settings = {}, progressConfigs = undefined } = {}) {
  const site = await siteWithLogin({ ...settings, "uplink.topics": "readings" });
  site.boxes[0].machine.wallOriginMs += aheadMs;
  if (progressConfigs) await site.admin.createTopic("__rivulet_uplink", { configs: progressConfigs });
  await site.admin.createTopic("readings");
  await site.createTopic("readings");
  await site.allow("transactionalId", "*");
  const creations = [["Write", "readings"], ...["Read", "Write", "Create"].map((may) => [may, "__rivulet_uplink"])]
    .map(([operation, topic]) => aclOf("shop", operation, "topic", topic));
  await site.admin.call(createAclsApi, { creations });
  await setPassword(site.admin, "shop", "hunter2");
  await site.untilForwarded();
  const remoteNowMs = () => site.remote.services.host.clock.wallMs();
  return Object.assign(site, {
    remoteNowMs,
    /** Says of each timestamp whether it arrived as it was, with the remote's time, or with none. */
    async fatesOf(timestamps) {
      await site.produce("readings", batchOf(timestamps.map((timestamp) => ({ value: `${timestamp}`, timestamp }))));
      assert.equal((await site.untilForwarded()).deadLetters, 0);
      const arrived = await committedAt(site.remote, "readings");
      const headers = (await headersAt(site.remote, "readings")).slice(-arrived.length);
      assert.deepEqual(arrived.map(({ value }) => Number(value)), timestamps);
      return arrived.map(({ value, timestamp }, at) => {
        const isKept = timestamp === Number(value);
        assert.equal(headers[at]["rivulet-timestamp"], isKept ? undefined : value);
        return isKept ? "kept" : timestamp === -1 ? "none" : remoteNowMs() - timestamp < MINUTE && "now";
      });
    },
    refuseBeyond(limitMs) {
      const partition = site.remote.partition("readings");
      const produce = partition.produce.bind(partition);
      partition.produce = (batch, ...rest) => {
        const isFar = ({ timestamp }) => timestamp !== -1 && Math.abs(timestamp - remoteNowMs()) > limitMs;
        if (recordsIn(batch).some(isFar)) throw new KafkaError(ErrorCode.InvalidTimestamp, "Out of range");
        return produce(batch, ...rest);
      };
    },
  });
}

const RISK = "uplink-retention-unknown";
const OLD_PROGRESS_TOPIC = { "cleanup.policy": "compact" };

for (
  const [name, aheadMs, options] of [
    ["two hours fast", 2 * HOUR],
    ["in 1970", -Date.UTC(2030, 0)],
    ["fast, and the progress topic is from release 0.1.0", 2 * HOUR, { progressConfigs: OLD_PROGRESS_TOPIC }],
    ["fast, without transactions", 2 * HOUR, { settings: { "uplink.delivery": "at-least-once" } }],
  ]
) {
  Deno.test(`only timestamps that Kafka would refuse or expire become the remote's time, with the clock ${name}`, async () => {
    using site = await siteWithClock(aheadMs, options);
    const nowMs = site.remoteNowMs();
    const timestamps = [nowMs + 2 * HOUR, nowMs + 50 * MINUTE, nowMs - 6 * DAY, nowMs - 7 * DAY + MINUTE, 5, -1];
    assert.deepEqual(await site.fatesOf(timestamps), ["now", "kept", "kept", "now", "now", "kept"]);
    assert.deepEqual((await site.status()).problems.map(({ kind }) => kind), ["clock-wrong", RISK]);
    site.boxes[0].machine.wallOriginMs -= aheadMs;
    assert.deepEqual((await site.status()).problems.map(({ kind }) => kind), [RISK]);
  });
}

Deno.test("a late record is a problem until the remote shows its retention, and a prompt one is none", async () => {
  using site = await siteWithClock(0);
  const problemsAfter = async (ageMs) => {
    await site.produce("readings", batchOf([{ value: "0", timestamp: site.remoteNowMs() - ageMs }]));
    return (await site.untilForwarded()).problems.map(({ kind }) => kind);
  };
  assert.deepEqual(await problemsAfter(MINUTE), []);
  assert.deepEqual(await problemsAfter(DAY), [RISK]);
  assert.deepEqual(await problemsAfter(0), [RISK]);
  await site.allow("topic", "readings");
  await site.sleep(2 * MINUTE);
  assert.deepEqual(await problemsAfter(DAY), []);
});

Deno.test("limits that the remote does not show are learnt from its refusals", async () => {
  using site = await siteWithClock(0);
  site.refuseBeyond(10 * MINUTE);
  const timestamps = [30, 20, 5, -5, -20, -3000].map((minutes) => site.remoteNowMs() + minutes * MINUTE);
  assert.deepEqual(await site.fatesOf(timestamps), ["now", "now", "kept", "kept", "now", "now"]);
});

Deno.test("where the remote cannot tell its time, a refused timestamp is left out", async () => {
  const settings = { "uplink.delivery": "at-least-once" };
  using site = await siteWithClock(2 * HOUR, { settings, progressConfigs: OLD_PROGRESS_TOPIC });
  site.refuseBeyond(HOUR);
  assert.deepEqual(await site.fatesOf([site.remoteNowMs() + 2 * HOUR, 5]), ["none", "none"]);
});

Deno.test("the limits follow the remote topic's settings", () => {
  const kafka = { "message.timestamp.after.max.ms": "10", "cleanup.policy": "delete", "retention.ms": "30" };
  for (
    const [settings, aheadMs, behindMs] of [
      [kafka, 10, 30],
      [{ ...kafka, "message.timestamp.before.max.ms": "20" }, 10, 20],
      [{ ...kafka, "retention.ms": "-1" }, 10, Infinity],
      [{ ...kafka, "cleanup.policy": "compact" }, 10, Infinity],
      [{ ...kafka, "message.timestamp.type": "LogAppendTime" }, Infinity, Infinity],
      [{ ...kafka, "write.caching": "false", "preallocate": "false" }, 10, Infinity],
      [{ "message.timestamp.difference.max.ms": "5" }, 5, 5],
      [{ "cleanup.policy": "delete", "retention.ms": "30" }, Infinity, Infinity],
    ]
  ) assert.deepEqual(timestampLimitsOf(settings), { aheadMs, behindMs });
});
