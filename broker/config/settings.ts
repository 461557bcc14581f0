/** Every setting. Validation, DescribeConfigs and the tables in docs/configuration.md all come from this table. */
import { LONG_MAX } from "../../protocol/schema.ts";
import { MIN_MEMORY_BYTES } from "../base/memory_budget.ts";
import {
  address,
  addressCount,
  authorizer,
  boolean,
  clusterName,
  gzipLevel,
  host,
  int,
  listenerUrl,
  listOf,
  long,
  oneOf,
  path,
  patterns,
  pem,
  port,
  principals,
  protocolMapping,
  ratio,
  secret,
  SECURITY_PROTOCOLS,
  topicName,
  topicPrefix,
  userName,
  type ValueType,
} from "./value_types.ts";
import { GROUP_SETTINGS } from "./group_settings.ts";
import { INERT_SETTINGS } from "./inert_settings.ts";
import { MAX_HEARTBEAT_INTERVAL_MS, MAX_NODES, MAX_PARTITIONS_IN_CLUSTER } from "./limits.ts";
import { HEARTBEAT_TOPIC } from "../base/internal_topics.ts";

const MIB = 2 ** 20;
const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

interface Definition {
  readonly type: ValueType;
  /** Null where the description says what happens instead. */
  readonly default: unknown;
  readonly description: string;
  /** Its name on a topic. A setting that has one can be altered while the broker runs. */
  readonly topic?: string;
  /** So can this one, although it is no topic's. */
  readonly isDynamic?: boolean;
  /** It has no form on the broker. */
  readonly isTopicOnly?: boolean;
  /** It is only kept and described, and the description says why. */
  readonly hasNoEffect?: boolean;
  /** The cluster version before which nodes act as if it had its default. */
  readonly enforcedSince?: number;
  /** Its value is never shown. */
  readonly isSecret?: boolean;
  /** One listener can have its own, as `listener.name.NAME.` and this name. */
  readonly isPerListener?: boolean;
  /** Other names, strongest first, each with the factor that turns its unit into this setting's. */
  readonly aliases?: Readonly<Record<string, number>>;
}

/** Kafka's default, and its greatest. */
const MAX_RECORD_BYTES = 2 ** 31 - 9;

const partitionCount = int(1, MAX_PARTITIONS_IN_CLUSTER);
const storeType = oneOf(["PEM", "JKS", "PKCS12"]);
const segmentBytes = int(1024);

const TABLE = {
  "node.id": {
    type: int(-1),
    default: null,
    aliases: { "broker.id": 1 },
    description: "This broker's id. Unset or -1, it is assigned at the first start and kept in the data directory.",
  },
  "data.dir": {
    type: path,
    default: "./data",
    description: "The directory that holds all data. A relative path starts from the working directory.",
  },
  "log.dirs": {
    type: listOf(path),
    default: null,
    aliases: { "log.dir": 1 },
    description: "In place of data.dir, the directories over which partitions are spread, one for each disk.",
  },
  "metadata.log.dir": {
    type: path,
    default: null,
    description:
      "The directory for the node's identity and metadata, without which it cannot run. Unset, the first of log.dirs.",
  },
  "disk.max.bytes": {
    type: long(-1),
    default: -1,
    description: "The most that this node stores over all its directories. -1 means as much as the disks hold.",
  },
  "disk.full.policy": {
    type: oneOf(["refuse", "delete-oldest"]),
    default: "refuse",
    description:
      "Whether a full disk refuses new records, or drops the oldest of the topics whose cleanup.policy has delete.",
  },
  "memory.max.bytes": {
    type: long(MIN_MEMORY_BYTES),
    default: null,
    description: "The memory that this node keeps within. Unset, 256 MiB, or its cgroup's limit if that is less.",
  },
  "log.level": {
    type: oneOf(["debug", "info", "warn", "error"]),
    default: "info",
    isDynamic: true,
    description: "The least severe events that are logged. It can be [changed while running](monitoring.md#logs).",
  },
  "log.format": {
    type: oneOf(["text", "json"]),
    default: "text",
    description: "Whether each logged event is a line of text or of JSON.",
  },

  "host": {
    type: host,
    default: "127.0.0.1",
    description:
      "The address on which Kafka and HTTP listen. Beyond loopback it needs admin.password or allow.anonymous.",
  },
  "allow.anonymous": {
    type: boolean,
    default: false,
    description: "Confirms that anyone who can reach host may read, write and delete everything.",
  },
  "port": {
    type: port,
    default: 9092,
    description: "The Kafka port. 0 means any free port.",
  },
  "http.port": {
    type: port,
    default: null,
    description: "The HTTP port. Unset, it is 1010 below the Kafka port, or 8082 if that would be under 1024. " +
      "It follows a Kafka port of 0 as 0.",
  },
  "listeners": {
    type: listOf(listenerUrl),
    default: null,
    description: "Where Kafka clients connect, in place of host and port. An empty host means every IPv4 address.",
  },
  "advertised.listeners": {
    type: listOf(listenerUrl),
    default: null,
    description: "The address that clients are told to use for each listener. Unset, it is the one that they reached.",
  },
  "listener.security.protocol.map": {
    type: listOf(protocolMapping),
    default: null,
    description: "The protocol of each listener that is not named after its protocol.",
  },
  "host.name": {
    type: host,
    default: null,
    description: "The older form of the host in listeners.",
  },
  "advertised.host.name": {
    type: host,
    default: null,
    description: "The older form of the host in advertised.listeners.",
  },
  "advertised.port": {
    type: port,
    default: null,
    description: "The older form of the port in advertised.listeners.",
  },
  "socket.request.max.bytes": {
    type: int(1),
    default: 100 * MIB,
    description: "The largest request. Unset, it grows to 1 MiB above the message.max.bytes given at start-up.",
  },
  "fetch.max.bytes": {
    type: int(1024),
    default: 55 * MIB,
    description: "The most that one fetch returns, except that its first batch is always whole.",
  },
  "max.connections": {
    type: int(1),
    default: 12_000,
    description: "The most Kafka connections, over all listeners. memory.max.bytes may allow fewer.",
  },
  "max.connections.per.ip": {
    type: int(0),
    default: 6000,
    description: "The most Kafka connections from one address.",
  },
  "max.connections.per.ip.overrides": {
    type: listOf(addressCount),
    default: null,
    description: "Addresses that have a limit of their own, as in `10.0.0.7:100,[::1]:9000`.",
  },
  "connections.max.idle.ms": {
    type: long(-1),
    default: 10 * MINUTE_MS,
    description: "How long a connection may stay silent before it is closed. 0 or -1 means for ever.",
  },

  "admin.password": {
    type: secret,
    default: null,
    isSecret: true,
    description: "Creates the super user admin at the first start, and makes every listener that does not name its " +
      "protocol demand a login. Give it as RIVULET_ADMIN_PASSWORD.",
  },
  "sasl.enabled.mechanisms": {
    type: listOf(oneOf(["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], ["GSSAPI", "OAUTHBEARER"])),
    default: ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"],
    isPerListener: true,
    description: "How clients may log in. Without TLS, PLAIN shows the password to the network.",
  },
  "connections.max.reauth.ms": {
    type: long(0),
    default: 0,
    isPerListener: true,
    description: "How long a login lasts before the client must repeat it. 0 means as long as its connection.",
  },
  "super.users": {
    type: principals,
    default: null,
    description: "Who else, besides User:admin, may do everything.",
  },
  "allow.everyone.if.no.acl.found": {
    type: boolean,
    default: false,
    description: "Whether a resource that no ACL covers is open to everyone who gets in.",
  },
  "authorizer.class.name": {
    type: authorizer,
    default: null,
    description: "Enforces ACLs even where no listener authenticates. Where one does, they always are.",
  },

  "ssl.keystore.location": {
    type: path,
    default: null,
    isPerListener: true,
    description: "A PEM file with the broker's key and certificate chain. It is read again when it changes.",
  },
  "ssl.keystore.type": {
    type: storeType,
    default: "PEM",
    isPerListener: true,
    description: "Only PEM is read. The others are refused with the command that converts them.",
  },
  "ssl.keystore.key": {
    type: pem,
    default: null,
    isSecret: true,
    isPerListener: true,
    description: "The broker's key, in place of ssl.keystore.location.",
  },
  "ssl.keystore.certificate.chain": {
    type: pem,
    default: null,
    isPerListener: true,
    description: "The certificates that go with ssl.keystore.key.",
  },
  "ssl.key.password": {
    type: secret,
    default: null,
    isSecret: true,
    isPerListener: true,
    description: "Opens an encrypted key. Give it as RIVULET_SSL_KEY_PASSWORD.",
  },
  "ssl.client.auth": {
    type: oneOf(["none", "requested", "required"]),
    default: "none",
    isPerListener: true,
    description: "Whether TLS clients are asked for a certificate, whose subject is then their name in ACLs.",
  },
  "ssl.truststore.location": {
    type: path,
    default: null,
    isPerListener: true,
    description: "A PEM file with the authorities that issue clients' certificates. It is read again when it changes.",
  },
  "ssl.truststore.type": {
    type: storeType,
    default: "PEM",
    isPerListener: true,
    description: "As ssl.keystore.type.",
  },
  "ssl.truststore.certificates": {
    type: pem,
    default: null,
    isPerListener: true,
    description: "Those authorities, in place of ssl.truststore.location.",
  },

  "cluster": {
    type: clusterName,
    default: null,
    description: "The name of the cluster that this node belongs to. Unset, it runs alone.",
  },
  "cluster.secret": {
    type: secret,
    default: null,
    isSecret: true,
    description: "What the nodes of a cluster prove to each other. Give it as RIVULET_CLUSTER_SECRET.",
  },
  "cluster.old.secret": {
    type: secret,
    default: null,
    isSecret: true,
    description: "The previous cluster secret, which this node accepts too while the secret is being changed.",
  },
  "expect": {
    type: int(1, MAX_NODES),
    default: null,
    description: "How many new nodes must meet to found the cluster: more than half of the boxes. " +
      "Unset, a new node only joins.",
  },
  "peers": {
    type: listOf(address),
    default: null,
    description: "The peer ports of some of the other nodes, in place of mDNS. It may include this node.",
  },
  "peer.port": {
    type: port,
    default: null,
    description: "The port for the other nodes. Unset, it is 100 above the Kafka port, and follows one of 0 as 0.",
  },
  "witness": {
    type: boolean,
    default: false,
    description: "Makes this node keep the metadata and vote, but hold no partitions.",
  },
  "broker.session.timeout.ms": {
    type: int(1500),
    default: 2500,
    description: "How long a node may be silent before its partitions, or the controller's role, move to another.",
  },
  "replica.lag.time.max.ms": {
    type: long(1000),
    default: null,
    description: "How long writes wait for a replica that is behind, slow or cut off from its leader. Unset, 2.5 s " +
      "for one that is stalled or far slower than the others, and 30 s for any.",
  },
  "auto.leader.rebalance.enable": {
    type: boolean,
    default: true,
    description: "Whether a node that is back in sync is given the partitions that prefer it as their leader.",
  },
  "leader.imbalance.check.interval.seconds": {
    type: long(1),
    default: 10,
    description: "How long a node must have been back before that happens.",
  },
  "node.replacement.delay.ms": {
    type: long(0),
    default: 10 * MINUTE_MS,
    description: "How long a node may be down before its vote and its replicas go to a spare.",
  },

  "auto.create.topics.enable": {
    type: boolean,
    default: true,
    description: "Whether a topic is created when a client first uses it.",
  },
  "delete.topic.enable": {
    type: boolean,
    default: true,
    description: "Whether topics can be deleted.",
  },
  "num.partitions": {
    type: partitionCount,
    default: 1,
    description: "The partitions of a topic that is created without a count.",
  },
  "default.replication.factor": {
    type: int(1, 32767),
    default: null,
    description: "The replicas of a topic that is created without a count. Unset, one on each broker, up to three.",
  },
  "log.retention.check.interval.ms": {
    type: long(1),
    default: 5 * MINUTE_MS,
    description: "How often expired segments are looked for.",
  },
  "log.cleaner.enable": {
    type: boolean,
    default: true,
    description: "Whether topics are compacted as their cleanup.policy asks. Internal topics always are.",
  },
  "log.cleaner.backoff.ms": {
    type: long(1),
    default: 15_000,
    description: "How often partitions that need compacting are looked for.",
  },
  "log.cleaner.dedupe.buffer.size": {
    type: long(64 * 1024),
    default: 24 * MIB,
    description:
      "The most memory for the keys of one pass of compaction; memory.max.bytes may allow less. More keys take more passes.",
  },
  "log.journal.max.bytes": {
    type: int(0),
    default: 64 * MIB,
    description:
      "How large each directory's journal may grow under load, up to 1/64 of the disk. Below 32 KiB there is none, and each partition syncs for itself.",
  },
  "log.scrub.interval.ms": {
    type: long(1),
    default: DAY_MS,
    description: "How often a search of all stored records for damage starts.",
  },
  "log.scrub.bytes.per.second": {
    type: long(1),
    default: 2 * MIB,
    description: "How fast that search reads.",
  },
  "producer.id.expiration.ms": {
    type: int(1),
    default: DAY_MS,
    description: "How long a partition remembers an idempotent producer that has stopped writing to it.",
  },

  "offsets.topic.num.partitions": {
    type: partitionCount,
    default: 3,
    description: "The partitions with which the topic of committed offsets is created.",
  },
  "offsets.topic.segment.bytes": {
    type: segmentBytes,
    default: 4 * MIB,
    description: "The segment size with which the topic of committed offsets is created.",
  },
  "offsets.retention.minutes": {
    type: int(1),
    default: 7 * 24 * 60,
    description: "How long a group that has no members and commits nothing keeps its offsets.",
  },
  "offset.metadata.max.bytes": {
    type: int(0),
    default: 4096,
    description: "The longest note that may be committed with an offset.",
  },
  "group.min.session.timeout.ms": {
    type: int(0),
    default: 6000,
    description: "The shortest session timeout that a consumer may ask for.",
  },
  "group.max.session.timeout.ms": {
    type: int(0),
    default: 30 * MINUTE_MS,
    description: "The longest session timeout that a consumer may ask for.",
  },
  "group.initial.rebalance.delay.ms": {
    type: int(0),
    default: 0,
    description: "How long an empty group waits for more members before its first rebalance.",
  },
  "group.max.size": {
    type: int(1),
    default: 1000,
    description: "The most members that a classic group may have.",
  },
  "group.consumer.session.timeout.ms": {
    type: int(1),
    default: 45_000,
    description: "How long a member with `group.protocol=consumer` may be silent before it loses its partitions.",
  },
  "group.consumer.heartbeat.interval.ms": {
    type: int(1),
    default: 1000,
    description: "How often such a member sends a heartbeat. A third of the session timeout, if that is less.",
  },
  "group.consumer.max.size": {
    type: int(1),
    default: 1000,
    description: "The most members that a group with `group.protocol=consumer` may have.",
  },
  "group.consumer.migration.policy": {
    type: oneOf(["bidirectional", "upgrade", "downgrade", "disabled"]),
    default: "bidirectional",
    description: "Which ways a group may [change protocol](groups.md#changing-protocol) while it has members.",
  },
  "group.consumer.assignors": {
    type: listOf(oneOf(["uniform", "range"])),
    default: ["uniform", "range"],
    description: "The assignors that such a group may use. The first is the default.",
  },
  ...GROUP_SETTINGS,

  "transaction.max.timeout.ms": {
    type: int(1),
    default: 15 * MINUTE_MS,
    description: "The longest transaction timeout that a producer may ask for.",
  },
  "transactional.id.expiration.ms": {
    type: int(1),
    default: 7 * DAY_MS,
    description: "How long a transactional id that is not used is remembered.",
  },
  "transaction.state.log.num.partitions": {
    type: partitionCount,
    default: 3,
    description: "The partitions with which the topic of transaction states is created.",
  },
  "transaction.state.log.segment.bytes": {
    type: segmentBytes,
    default: 4 * MIB,
    description: "The segment size with which the topic of transaction states is created.",
  },

  "site.name": {
    type: clusterName,
    default: null,
    description: "Names this site at the remote, and in its status and metrics. It fills `{site}` in other settings.",
  },
  "uplink.bootstrap.servers": {
    type: listOf(address),
    default: null,
    description: "The cluster to which the [uplink](uplink.md) forwards. Unset, there is no uplink.",
  },
  "uplink.topics": {
    type: patterns,
    default: null,
    description: "The topics to forward. Each pattern must match a whole name, and may hold `{site}`.",
  },
  "uplink.topic.prefix": {
    type: topicPrefix,
    default: "",
    description: "Put before a topic's name at the remote. It may hold `{site}`.",
  },
  "uplink.delivery": {
    type: oneOf(["exactly-once", "at-least-once"]),
    default: "exactly-once",
    description: "With at-least-once the remote needs no transactions, and may get records again after a failure.",
  },
  "uplink.compression.type": {
    type: oneOf(["zstd", "lz4", "snappy", "gzip", "none"]),
    default: "zstd",
    description: "How records are compressed on their way, and so at the remote.",
  },
  "uplink.max.bytes.per.second": {
    type: long(1),
    default: null,
    description:
      "The most that the site forwards, counting record batches after compression. Unset, there is no limit.",
  },
  "uplink.progress.topic": {
    type: topicName,
    default: "__rivulet_uplink",
    description: "The compacted topic at the remote that says what has been forwarded. Sites can share one.",
  },
  "uplink.heartbeat.topic": {
    type: topicName,
    default: HEARTBEAT_TOPIC,
    description: "The compacted topic at the remote in which a named site tells of its [health](fleet.md).",
  },
  "uplink.heartbeat.interval.ms": {
    type: int(100, MAX_HEARTBEAT_INTERVAL_MS),
    default: 60_000,
    description: "How often it does so. After three intervals without a heartbeat, it counts as silent.",
  },
  "uplink.dead.letter.topic": {
    type: topicName,
    default: "uplink-dead-letters",
    description: "The local topic for records that the remote will never take.",
  },
  "uplink.security.protocol": {
    type: oneOf([...SECURITY_PROTOCOLS]),
    default: "PLAINTEXT",
    description: "Whether the remote is reached over TLS, with a login, or both.",
  },
  "uplink.sasl.mechanism": {
    type: oneOf(["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], ["GSSAPI", "OAUTHBEARER"]),
    default: "SCRAM-SHA-512",
    description: "How the uplink logs in.",
  },
  "uplink.sasl.username": {
    type: userName,
    default: null,
    description: "The uplink's user at the remote. It may hold `{site}`.",
  },
  "uplink.sasl.password": {
    type: secret,
    default: null,
    isSecret: true,
    description: "That user's password.",
  },
  "uplink.sasl.jaas.config": {
    type: secret,
    default: null,
    isSecret: true,
    description: "In place of those two, the line that a Java client takes.",
  },
  "uplink.ssl.truststore.location": {
    type: path,
    default: null,
    description: "A PEM file with the authority that vouches for the remote, if that is not a public one.",
  },
  "uplink.ssl.keystore.location": {
    type: path,
    default: null,
    description: "A PEM file with the uplink's key, not encrypted, and its certificate, if the remote asks for one.",
  },
  "downlink.topics": {
    type: patterns,
    default: null,
    description:
      "The remote's topics of which the [downlink](downlink.md) keeps read-only copies. Each pattern must match a whole name, and `{site}` stands for `site.name`.",
  },
  "downlink.max.bytes.per.second": {
    type: long(1),
    default: null,
    description:
      "The most that the site copies, counting record batches as the remote stores them. Unset, there is no limit.",
  },

  "message.max.bytes": {
    topic: "max.message.bytes",
    type: int(0),
    default: MIB + 12,
    description:
      "The largest record batch, after compression. It must also fit in socket.request.max.bytes and in memory.",
  },
  "log.message.timestamp.type": {
    topic: "message.timestamp.type",
    type: oneOf(["CreateTime", "LogAppendTime"]),
    default: "CreateTime",
    description: "Whether records keep the producer's timestamp or get the broker's.",
  },
  "log.message.timestamp.before.max.ms": {
    topic: "message.timestamp.before.max.ms",
    type: long(0),
    default: LONG_MAX,
    enforcedSince: 2,
    description: "Under CreateTime, how far behind the broker's clock a record's timestamp may be.",
  },
  "log.message.timestamp.after.max.ms": {
    topic: "message.timestamp.after.max.ms",
    type: long(0),
    default: LONG_MAX,
    enforcedSince: 2,
    description: "Under CreateTime, how far ahead of the broker's clock a record's timestamp may be.",
  },
  "max.decompressed.message.bytes": {
    topic: "max.decompressed.message.bytes",
    type: int(1, MAX_RECORD_BYTES),
    default: MAX_RECORD_BYTES,
    enforcedSince: 2,
    description: "The largest record in a batch that a producer has compressed.",
  },
  "log.segment.bytes": {
    topic: "segment.bytes",
    type: segmentBytes,
    default: 64 * MIB,
    description: "The size at which a new segment file is started. Retention deletes whole segments.",
  },
  "log.roll.ms": {
    topic: "segment.ms",
    type: long(1),
    default: 7 * DAY_MS,
    aliases: { "log.roll.hours": HOUR_MS },
    description: "The age at which a new segment file is started, even if the last is not full.",
  },
  "log.retention.ms": {
    topic: "retention.ms",
    type: long(-1),
    default: 7 * DAY_MS,
    aliases: { "log.retention.minutes": MINUTE_MS, "log.retention.hours": HOUR_MS },
    description: "How long records are kept. -1 means for ever.",
  },
  "log.retention.bytes": {
    topic: "retention.bytes",
    type: long(),
    default: -1,
    description: "The size of a partition beyond which its oldest segments are deleted. Below 0, there is no limit.",
  },
  "log.cleanup.policy": {
    topic: "cleanup.policy",
    type: listOf(oneOf(["delete", "compact"]), { mayBeEmpty: true }),
    default: ["delete"],
    description:
      "Whether old segments are deleted, or only the latest record of each key is kept, or both. Empty keeps all.",
  },
  "log.cleaner.delete.retention.ms": {
    topic: "delete.retention.ms",
    type: long(0),
    default: DAY_MS,
    description: "How long a tombstone stays after it was first compacted.",
  },
  "log.cleaner.min.compaction.lag.ms": {
    topic: "min.compaction.lag.ms",
    type: long(0),
    default: 0,
    description: "How long a record is safe from compaction.",
  },
  "log.cleaner.max.compaction.lag.ms": {
    topic: "max.compaction.lag.ms",
    type: long(1),
    default: LONG_MAX,
    description: "The age at which a record is compacted, however few others are waiting for that.",
  },
  "log.cleaner.min.cleanable.ratio": {
    topic: "min.cleanable.dirty.ratio",
    type: ratio,
    default: 0.5,
    description: "The share of a partition that must be new before it is compacted again.",
  },
  "compression.type": {
    topic: "compression.type",
    type: oneOf(["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    default: "producer",
    enforcedSince: 2,
    description: "The codec in which batches are stored. One that arrives in another is recompressed.",
  },
  "compression.gzip.level": {
    topic: "compression.gzip.level",
    type: gzipLevel,
    default: -1,
    description: "The level for recompressing to gzip. -1 means 6.",
  },
  "compression.lz4.level": {
    topic: "compression.lz4.level",
    type: int(1, 17),
    default: 9,
    description:
      "The level for recompressing to lz4. As in Kafka, 9 is the fastest, and the others search harder as they rise.",
  },
  "compression.zstd.level": {
    topic: "compression.zstd.level",
    type: int(-131072, 22),
    default: 3,
    description: "The level for recompressing to zstd.",
  },
  "min.insync.replicas": {
    topic: "min.insync.replicas",
    type: int(1),
    default: null,
    description: "The in-sync replicas that acks=all needs. Unset, 2 for a partition with three or more, else 1. " +
      "As in Kafka 4, it counts as no more than the partition has.",
  },
  "unclean.leader.election.enable": {
    topic: "unclean.leader.election.enable",
    type: boolean,
    default: false,
    description: "Lets a replica that is out of sync lead when no other runs, which loses the records that it lacks.",
  },
  "write.caching": {
    topic: "write.caching",
    type: boolean,
    default: false,
    description: "Acknowledges records before they are on disk, so that a power cut can lose them.",
  },
  "log.flush.interval.ms": {
    topic: "flush.ms",
    type: long(0),
    default: 5000,
    description: "Under write.caching, the longest that a record waits to be synced to disk.",
  },
  "log.flush.interval.messages": {
    topic: "flush.messages",
    type: long(1),
    default: LONG_MAX,
    description: "Under write.caching, the count of unsynced records at which a partition is synced to disk.",
  },
  ...INERT_SETTINGS,
} as const satisfies Record<string, Definition>;

type Table = typeof TABLE;
type ValueOf<D extends Definition> =
  | (D["type"] extends ValueType<infer Value> ? Value : never)
  | Extract<D["default"], null>;

export type SettingName = keyof Table;

/** Values by broker-level name. */
export type Settings = { readonly [Name in SettingName]: ValueOf<Table[Name]> };

/** Values by topic-level name, of the settings that have an effect. */
export type TopicConfig = {
  readonly [
    Name in Exclude<SettingName, keyof typeof INERT_SETTINGS> as Table[Name] extends { topic: infer T extends string }
      ? T
      : never
  ]: Settings[Name];
};

export type Setting = Definition & { readonly name: SettingName };

export const SETTINGS: readonly Setting[] = Object.entries(TABLE)
  .map(([name, definition]) => ({ name: name as SettingName, ...definition }));

/** By topic-level name. */
export const TOPIC_SETTINGS: ReadonlyMap<string, Setting> = new Map(
  SETTINGS.flatMap((setting) => setting.topic ? [[setting.topic, setting]] : []),
);

/** By broker-level name and by alias. */
export const BROKER_SETTINGS: ReadonlyMap<string, Setting> = new Map(
  SETTINGS.filter(({ isTopicOnly }) => !isTopicOnly).flatMap((setting) =>
    namesOf(setting).map((name) => [name, setting])
  ),
);

/**
 * Kafka allows a SASL mechanism's name after the listener's. The pattern keeps it from being read as part of the
 * listener's name.
 */
const LISTENER_KEY = /^listener\.name\.([\w.-]+)(?<!\.plain|\.scram.sha.\d+)\.((?:ssl|sasl|connections)\..+)$/;

/** What a key sets, and for which listener if only for one. */
export function findSetting(key: string): { setting: Setting; listener?: string } | undefined {
  if (BROKER_SETTINGS.has(key)) return { setting: BROKER_SETTINGS.get(key)! };
  const [, listener, name] = LISTENER_KEY.exec(key) ?? [];
  const setting = BROKER_SETTINGS.get(name);
  return setting?.isPerListener ? { setting, listener } : undefined;
}

export function isAlterable({ topic, isDynamic = false }: Setting): boolean {
  return topic !== undefined || isDynamic;
}

/** Strongest first. */
export function namesOf({ name, aliases }: Setting): string[] {
  return [name, ...Object.keys(aliases ?? {})];
}
