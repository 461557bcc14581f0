import assert from "node:assert/strict";
import { crc32c } from "../../../protocol/crc32c.ts";
import { utf8 } from "../../support/records.ts";
import { Checker } from "./checker.ts";
import { Faults } from "./faults.ts";
import { Site } from "./site.ts";
import { Workload } from "./workload.ts";

const FAULTS_MS = 30_000;
const LIMIT_MS = 600_000;
const INSPECTION_INTERVAL_MS = 50;

const TOPICS = [
  { name: "orders", partitions: 2, configs: { "segment.bytes": 8000 } },
  {
    name: "readings",
    partitions: 1,
    configs: { "segment.bytes": 1024, "retention.bytes": 2000 },
    mayLoseOldRecords: true,
  },
];

/**
 * One life of a site of three to five boxes: they meet, serve clients under faults, and must then recover with every
 * promise kept. Rejects with the first violation. The fingerprint is the same whenever the seed is.
 */
export async function runSeed(seed) {
  const failure = Promise.withResolvers();
  const onRejection = (event) => {
    event.preventDefault();
    failure.reject(event.reason);
  };
  using site = new Site({ seed, limitMs: LIMIT_MS, onError: failure.reject });
  using checker = new Checker(site, failure.reject);
  addEventListener("unhandledrejection", onRejection);
  try {
    return await Promise.race([failure.promise, live(site, checker, failure.reject)]);
  } catch (cause) {
    throw new Error(`Seed ${seed} at ${Math.round(site.world.nowMs)} ms: ${cause.message}`, { cause });
  } finally {
    site.world.scheduler.stop();
    await new Promise((resolve) => setImmediate(resolve)); // What is left of a failed run may still reject.
    removeEventListener("unhandledrejection", onRejection);
  }
}

async function live(site, checker, fail) {
  const { world } = site;
  const layout = build(site, fail);
  const faults = new Faults(site, layout);
  const inspect = () => {
    checker.inspect();
    world.scheduler.after(INSPECTION_INTERVAL_MS, inspect);
  };
  inspect();

  if (world.random.chance(0.3)) await faults.injectFor(3000);
  await site.untilHealthy();
  for (const { name, ...options } of TOPICS) await site.createTopic(name, options);

  const workload = new Workload(site, checker);
  const partitions = TOPICS.flatMap((topic) =>
    Array.from({ length: topic.partitions }, (_, index) => ({ ...topic, index }))
  );
  const clients = Promise.all([
    ...partitions.flatMap((
      { name, index, ...options },
    ) => [workload.produce(name, index), workload.consume(name, index, options)]),
    workload.produce("orders", 0),
    workload.commitOffsets("orders"),
    workload.administer("orders"),
  ]);
  await Promise.race([clients, faults.injectFor(FAULTS_MS)]);

  world.note("the faults have stopped");
  await site.untilHealthy();
  const before = workload.acknowledged;
  await world.until("writes to resume", () => workload.acknowledged > before);
  workload.isRunning = false;
  await clients;
  await world.sleep(16_000); // Commands that are under way end, and leaders move back.
  await site.untilHealthy();

  for (const { name, index } of partitions) {
    const { startOffset } = site.leader(name, index).partition(name, index).log;
    checker.checkRecords(`${name}-${index}`, startOffset, await site.readAll(name, index));
  }
  await workload.checkCommits();
  await checker.checkReplicasAgree();
  assert.deepEqual(site.logged(/ (warn|error) .*(A request failed|Dropping committed|are lost|damaged)/), []);
  const fingerprint = crc32c(utf8(`${world.lines.join()}${world.scheduler.eventCount}`));
  return { fingerprint, acknowledged: workload.acknowledged, faults: faults.counts };
}

/** Starts the boxes in one of the ways in which sites are set up. */
function build(site, fail) {
  const { random } = site.world;
  const count = random.pick([3, 3, 3, 4, 5]);
  const usesMdns = random.chance(0.5);
  const hasIds = random.chance(0.3);
  const hasWitness = random.chance(0.2);
  Object.assign(site.settings, {
    "expect": random.integer((count >> 1) + 1, count),
    "peers": usesMdns ? undefined : Array.from({ length: count }, (_, i) => `10.0.0.${i + 2}:9192`).join(),
    "replica.lag.time.max.ms": random.pick([1000, 4000, 30_000]),
    "node.replacement.delay.ms": random.pick([5000, 60_000]),
    "log.retention.check.interval.ms": 2000,
  });
  for (let i = 0; i < count; i++) {
    const box = site.addBox({ "node.id": hasIds ? 10 + i : undefined, "witness": hasWitness && i === 0 });
    // As a service manager would. Only a failed disk is a reason to exit.
    box.onFailure = (error) => {
      if (!/EIO/.test(error.message)) return fail(error);
      site.world.scheduler.after(random.between(0, 2000), () => box.broker || box.start());
    };
    box.start();
  }
  return { usesMdns };
}
