import assert from "node:assert/strict";
import { crc32c } from "../../../protocol/crc32c.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { utf8 } from "../../support/records.ts";
import { Backups } from "./backups.ts";
import { Checker, contentOf } from "./checker.ts";
import { Source } from "./downlink.ts";
import { Faults, SECOND_LOG_DIR } from "./faults.ts";
import { idleNowAndThen } from "./idle.ts";
import { checkLossesReported, FragileTopic } from "./losses.ts";
import { GROUP_SETTINGS } from "./members.ts";
import { optionalClients } from "./optional_clients.ts";
import { checkRecoveries } from "./recoveries.ts";
import { Forks } from "./restores.ts";
import { SHARE_SETTINGS } from "./share_members.ts";
import { NO_ENCRYPTION, takeShortcuts } from "./shortcuts.ts";
import { Site } from "./site.ts";
import { PROBE_TOPIC, Stalls } from "./stalls.ts";
import { Transactions } from "./transactions.ts";
import { Remote, uplinkSettings } from "./uplink.ts";
import { Workload } from "./workload.ts";

const FAULTS_MS = 20_000;
/** Time for retention and compaction to pass over all that was written, and to remove its tombstones. */
const CHORES_MS = 5000;
const LIMIT_MS = 600_000;
const INSPECTION_INTERVAL_MS = 50;

/** The least and the most that a sync takes, on disks from NVMe to an SD card. */
const DISK_SPEEDS = [[0.05, 0.3], [0.2, 3], [0.2, 3], [2, 15], [10, 60]];

function topicsFor(random) {
  return [
    { name: "orders", partitions: 2, configs: { "segment.bytes": 4000 } },
    {
      name: "readings",
      partitions: 1,
      configs: { "segment.bytes": 1024, "retention.bytes": random.pick([2000, -1]) },
      mayLoseOldRecords: true,
    },
    {
      name: "stock",
      partitions: 1,
      configs: {
        "cleanup.policy": "compact",
        "segment.bytes": 2000,
        "delete.retention.ms": random.pick([100, 3000]),
        "min.cleanable.dirty.ratio": random.pick([0, 0.5]),
      },
      isCompacted: true,
    },
    { name: "payments", partitions: 1, configs: { "segment.bytes": 2000 }, isTransactional: true },
    {
      name: "balances",
      partitions: 1,
      configs: { "cleanup.policy": "compact", "segment.bytes": 1024, "delete.retention.ms": random.pick([100, 3000]) },
      isCompacted: true,
      isTransactional: true,
    },
  ];
}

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
  const hasShortcuts = seed % 25 !== 0;
  using _shortcuts = hasShortcuts ? takeShortcuts() : undefined;
  using site = new Site({ seed, limitMs: LIMIT_MS, onError: failure.reject });
  if (hasShortcuts) site.createCipher = () => NO_ENCRYPTION;
  using checker = new Checker(site, failure.reject);
  // The others delete and compact with nothing to hold them back.
  const hasUplink = seed % 4 === 0;
  if (hasUplink) Object.assign(site.settings, uplinkSettings(".*"));
  const source = seed % 4 === 3 ? new Source(site) : undefined;
  const hasLosses = seed % 4 === 1;
  const faults = new Faults(site, build(site, failure.reject, hasLosses));
  using _recoveries = checkRecoveries(failure.reject, (machine) => faults.noteTruncation(machine));
  const fragile = hasLosses ? new FragileTopic(site, faults) : undefined;
  const remote = hasUplink ? new Remote(site) : undefined;
  addEventListener("unhandledrejection", onRejection);
  try {
    return await Promise.race([failure.promise, live(site, checker, faults, { remote, source, fragile })]);
  } catch (cause) {
    throw new Error(`Seed ${seed} at ${Math.round(site.world.nowMs)} ms: ${cause.message}`, { cause });
  } finally {
    site.world.scheduler.stop();
    await new Promise((resolve) => setImmediate(resolve)); // What is left of a failed run may still reject.
    removeEventListener("unhandledrejection", onRejection);
  }
}

async function live(site, checker, faults, { remote, source, fragile }) {
  const { world } = site;
  const inspect = () => {
    if (checker.isOff) return;
    checker.inspect();
    world.scheduler.after(INSPECTION_INTERVAL_MS, inspect);
  };
  inspect();

  if (world.random.chance(0.3)) await faults.injectFor(3000);
  await site.untilHealthy();
  const topics = topicsFor(world.random);
  for (const { name, ...options } of topics) await createTopic(site, name, options);
  if (fragile) await createTopic(site, fragile.name, fragile.options);
  await source?.start();
  const hasStall = site.settings["replica.lag.time.max.ms"] === undefined && world.random.chance(0.3);
  if (hasStall) await createTopic(site, PROBE_TOPIC.name, PROBE_TOPIC);
  // Metadata takes a moment to reach a node, which until then rightly says that it knows no such topic.
  const knowsTopics = ({ services }) =>
    !services || topics.every(({ name }) => services.metadata.image.topics.has(name));
  await world.until("every node to know the topics", () => site.boxes.every(knowsTopics));

  const workload = new Workload(site, checker, faults);
  const { plain: partitions, transactional } = Object.groupBy(
    topics.flatMap((topic) => Array.from({ length: topic.partitions }, (_, index) => ({ ...topic, index }))),
    ({ isTransactional }) => isTransactional ? "transactional" : "plain",
  );
  const transactions = new Transactions(site, workload, transactional);
  const optional = optionalClients(workload, topics[0]);
  const backups = world.seed % 4 === 3 ? new Backups(site, { workload, checker, transactions, partitions }) : undefined;
  const steadyClients = Promise.all([
    ...optional.map((client) => client.run()),
    ...partitions.flatMap((
      { name, index, ...options },
    ) => [workload.produce(name, index, options), workload.consume(name, index, options)]),
    transactions.run(),
    workload.deleteRecords("readings", 0),
    workload.commitOffsets("billing", "orders"),
    workload.commitOffsets("shipping", "orders"),
  ]);
  if (hasStall) faults.counts[await Promise.race([steadyClients, new Stalls(site).check(workload)])] = 1;
  const clients = Promise.all([
    steadyClients,
    workload.administer(world.random.pick(topics).name),
    world.random.chance(0.5) && idleNowAndThen(workload),
    remote?.failWhile(() => workload.isRunning),
    source?.run(() => workload.isRunning),
    fragile?.run(workload),
    backups?.run(),
  ]);
  await Promise.race([clients, faults.injectFor(FAULTS_MS)]);

  world.note("the faults have stopped");
  const calmMs = world.nowMs;
  const stalled = () => [...workload.writtenMs].filter(([, ms]) => ms <= calmMs).map(([name]) => name);
  await Promise.race([
    clients,
    world.until("writes to resume", () => stalled().length === 0, 120_000).catch((error) => {
      throw new Error(`${error.message} to ${stalled()}; ${site.ailment}`);
    }),
  ]);
  workload.isRunning = false;
  await clients;
  if (faults.dead) {
    await checkServed(checker, workload, partitions);
    await transactions.check();
    faults.dead.start(); // Only so that its replicas can be compared too.
  }
  await comeToRest(site, faults, workload);

  await checkServed(checker, workload, partitions);
  await transactions.check();
  const orders = [0, 1].flatMap((index) => checker.writtenTo(`orders-${index}`)).map(({ content }) => content);
  for (const client of optional) client.check?.(orders);
  const writtenTo = (key) =>
    checker.writtenTo(key) ?? transactions.committedIn(key).map((it) => ({ ...it, content: contentOf(it) }));
  const unforwarded = await remote?.check([...partitions, ...transactional], writtenTo, workload.deletions);
  const uncopied = await source?.check();
  const fragileLoss = await fragile?.assess(workload);
  await checker.checkReplicasAgree();
  checker.checkLogs({ mayBeDamaged: faults.counts.flippedBit > 0 || faults.counts.rottenJournal > 0 });
  await checkLossesReported(
    site,
    [unforwarded ?? [], uncopied ?? [], fragileLoss ?? [], optional.flatMap(({ suspect }) => suspect ?? [])].flat(),
  );
  if (backups) faults.counts.backup = await backups.check();
  if (world.seed % 8 === 2) {
    checker[Symbol.dispose]();
    await new Forks(site).run();
    faults.counts.restoreWithNodesDown = 1;
  }
  const fingerprint = crc32c(utf8(`${world.lines.join()}${world.scheduler.eventCount}`));
  return { fingerprint, acknowledged: workload.acknowledged, committed: transactions.committed, faults: faults.counts };
}

async function comeToRest(site, faults, workload) {
  const { world } = site;
  await site.untilHealthy();
  await world.until("the damage to be mended", () => !faults.hasRot);
  await world.until("the operator's commands to end", () => !workload.hasCommandsUnderWay);
  await world.sleep(CHORES_MS);
  const isLedAsPreferred = ({ leader, replicas }) => leader === replicas[0];
  await world.until("leaders to move back", () => site.image?.partitions().every(isLedAsPreferred));
  await site.untilHealthy();
}

/** An election that the last fault set off can still come after the cluster looks healthy. */
async function createTopic(site, name, options) {
  while (!site.image?.topics.has(name)) {
    if (!site.controller) await site.untilHealthy();
    await site.createTopic(name, options).catch(async (error) => {
      if (![ErrorCode.RequestTimedOut, ErrorCode.TopicAlreadyExists].includes(error.actual)) throw error;
      await site.untilHealthy();
    });
  }
}

async function checkServed(checker, workload, partitions) {
  for (const { name, index, configs, isCompacted } of partitions) {
    const key = `${name}-${index}`;
    const stored = await workload.readAll(name, index);
    if (isCompacted) {
      checker.checkCompacted(key, stored.records, "as served");
      continue;
    }
    const { asked = 0, confirmed = 0 } = workload.deletions.get(key) ?? {};
    assert(stored.startOffset >= confirmed, `Deleted records of ${key} are back`);
    assert(stored.startOffset <= asked || configs["retention.bytes"] > 0, `The first records of ${key} are lost`);
    checker.checkRecords(key, stored.startOffset, stored.records.map(({ value }) => value));
  }
  await workload.checkCommits();
}

/** Starts the boxes in one of the ways in which sites are set up. Returns the kinds of fault that this rules out. */
function build(site, fail, hasLosses) {
  const { random } = site.world;
  const count = random.pick([3, 3, 3, 4, 5]);
  const usesMdns = random.chance(0.5);
  const hasIds = random.chance(0.3);
  const hasWitness = random.chance(0.2);
  const hasSecondDisk = random.chance(0.3);
  const replacementDelayMs = random.pick([5000, 60_000, 60_000]);
  Object.assign(site.settings, {
    "expect": random.integer((count >> 1) + 1, count),
    "peers": usesMdns ? undefined : Array.from({ length: count }, (_, i) => `10.0.0.${i + 2}:9192`).join(),
    "replica.lag.time.max.ms": random.pick([1000, 4000, 30_000, undefined, undefined]),
    "node.replacement.delay.ms": replacementDelayMs,
    "log.retention.check.interval.ms": 2000,
    "log.cleaner.backoff.ms": 1000,
    "log.scrub.interval.ms": random.pick([5000, 20_000]),
    // Most rings are so small that they lap and fill.
    "log.journal.max.bytes": random.pick([0, 32_768, 32_768, 65_536, 262_144, undefined]),
    "offsets.topic.segment.bytes": 1024,
    "transaction.state.log.segment.bytes": 2000,
    "transaction.state.log.num.partitions": 2,
    "transaction.max.timeout.ms": 15_000,
    ...GROUP_SETTINGS,
    ...SHARE_SETTINGS,
    ...hasSecondDisk && { "metadata.log.dir": "/data", "log.dirs": `/data,${SECOND_LOG_DIR}` },
  });
  for (let i = 0; i < count; i++) {
    const box = site.addBox({ "node.id": hasIds ? 10 + i : undefined, "witness": hasWitness && i === 0 });
    if (hasSecondDisk) box.machine.mount(SECOND_LOG_DIR);
    box.syncMs = random.pick(DISK_SPEEDS);
    for (const drive of box.machine.drives) drive.syncMs = box.syncMs;
    // As a service manager would. The only reasons to exit are a failed disk, and no room for a first start.
    box.onFailure = (error) => {
      const isBlank = box.servedFrom !== box.machine.drive;
      if (!(isBlank ? /EIO|ENOSPC/ : /EIO/).test(error.message)) return fail(error);
      site.world.scheduler.after(random.between(0, 2000), () => box.broker || box.start());
    };
    box.start();
  }
  return [
    !usesMdns && "newAddress",
    !hasSecondDisk && "failedDirectory",
    // A repair waits for absent replicas only this long, and outages here last longer.
    replacementDelayMs < FAULTS_MS && "flippedBit",
    replacementDelayMs < FAULTS_MS && "rottenJournal",
    // A partition whose only replica was on a node that is gone for good stays offline.
    hasLosses && !hasIds && "wipedDisk",
    // Nobody can tell what the only replica of a partition held after a snapshot of the running node.
    hasLosses && "restoredDisk",
    random.chance(0.5) && "death",
  ];
}
