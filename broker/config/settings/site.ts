/** A site's name, and its links with the centre. */
import {
  address,
  clusterName,
  int,
  listOf,
  long,
  oneOf,
  path,
  patterns,
  secret,
  SECURITY_PROTOCOLS,
  topicName,
  topicPrefix,
  userName,
} from "../value_types.ts";
import { MAX_HEARTBEAT_INTERVAL_MS } from "../limits.ts";
import { HEARTBEAT_TOPIC } from "../../base/internal_topics.ts";
import { type Definitions } from "./definition.ts";

export const SITE_SETTINGS = {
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
} as const satisfies Definitions;
