/** Accounts for every key that is not one of Rivulet's settings. */
import { StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { BROKER_SETTINGS, TOPIC_SETTINGS } from "./settings.ts";
import { type Assignment, Rank, variableFor } from "./sources.ts";
import { didYouMean } from "./suggest.ts";

/** Kafka's keys that would change what clients see. In these patterns, `*` stands for any text. */
const NOT_SUPPORTED = patterns(`
  max.connection.creation.* listener.name.* *quota* config.providers*
  log.message.timestamp.difference.max.ms log.cleaner.io.max.* remote.* group.share.enable
  group.streams.* share.* errors.deadletterqueue.* transaction.two.* broker.rack cordoned.*
 
`);

/** Kafka's keys for its threads, buffers, JVM, ZooKeeper and KRaft, and for other things that Rivulet arranges itself. */
const NOT_NEEDED = patterns(`
  zookeeper.* process.roles controller.* controlled.shutdown.* metadata.log.max.* metadata.log.segment.* metadata.max.* internal.* early.start.listeners
  broker.id.generation.enable reserved.broker.max.id broker.heartbeat.* initial.broker.* server.max.*
  inter.broker.* security.* replica.fetch.* replica.socket.* replica.high.* replica.selector.* replica.alter.* follower.*
  leader.imbalance.per.* unclean.leader.election.interval.*
  *.threads num.recovery.* num.replica.* queued.* socket.*.buffer.bytes socket.listen.* socket.connection.*
  *.purgatory.* request.timeout.ms max.incremental.* max.request.partition.* connection.failed.*
  log.flush.*offset.* log.flush.scheduler.*
  log.cleaner.io.buffer.* offsets.retention.check.* log.dir.failure.* log.initial.* log.message.format.* log.message.downconversion.*
  offsets.topic.replication.factor offsets.topic.compression.* offsets.commit.* offsets.load.* group.coordinator.*
  transaction.state.log.replication.factor transaction.state.log.min.isr transaction.state.log.load.* transaction.abort.*
  transaction.remove.* transaction.partition.* add.partitions.* producer.id.expiration.check.* metric* kafka.metrics.* kafka.csv.* telemetry.*
  auto.include.jmx.* unstable.* delegation.token.* password.encoder.* confluent.* ssl.* sasl.*  group.consumer.regex.* group.consumer.assignment.* group.consumer.assignor.*
  group.*.assignment.interval.ms group.share.assignor.* group.share.initialize.* group.share.*.class.name
`);

function patterns(list: string): RegExp {
  const alternatives = list.trim().replaceAll(".", "\\.").replaceAll("*", "[\\w.-]*").split(/\s+/);
  return new RegExp(`^(${alternatives.join("|")})$`);
}

export function noticesOfIgnored(assignments: readonly Assignment[]): string[] {
  const { notNeeded, notSupported, unknown = [] } = Object.groupBy(
    assignments,
    ({ key }) => NOT_SUPPORTED.test(key) ? "notSupported" : isNotNeeded(key) ? "notNeeded" : "unknown",
  );
  return [
    ...notNeeded ? [`Ignoring settings that Rivulet does not need: ${listKeys(notNeeded)}`] : [],
    ...notSupported ? [`Ignoring settings that Rivulet does not support yet: ${listKeys(notSupported)}`] : [],
    ...unknown.map(noticeOfUnknown),
  ];
}

function isNotNeeded(key: string): boolean {
  return BROKER_SETTINGS.get(key)?.hasNoEffect ?? NOT_NEEDED.test(key);
}

function listKeys(assignments: readonly Assignment[]): string {
  return [...new Set(assignments.map(({ key }) => key))].join(", ");
}

function noticeOfUnknown({ key, text, rank, origin }: Assignment): string {
  const unknown = { name: key, text, synonym: TOPIC_SETTINGS.get(key)?.name };
  const hint = didYouMean(unknown, BROKER_SETTINGS.keys(), rank === Rank.Variable ? variableFor : undefined);
  // A key in --set was typed for this run, so unlike one in a file it cannot be meant for another program or release.
  // An unknown uplink key is refused too, since a typing error there could send a site's records out unprotected.
  if (rank === Rank.Set || /^(up|down)link\./.test(key)) {
    throw new StartupError(`${origin}: There is no setting ${quote(key)}${hint}`);
  }
  if (rank === Rank.Variable) return `${origin}: Ignoring this unknown variable${hint}`;
  // A word alone on its line may be a password that was pasted or wrapped there.
  if (text === "" && !hint) return `${origin}: Ignoring this line, which sets nothing`;
  return `${origin}: Ignoring the unknown setting ${quote(key)}${hint}`;
}
