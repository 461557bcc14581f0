/** What must stop a start, because ignoring it would leave data less safe than the operator believes. */
import { StartupError } from "../../host/mod.ts";
import { BROKER_SETTINGS, findSetting } from "./settings.ts";
import { type Assignment, Rank, refusal, variableFor } from "./sources.ts";
import { splitList } from "./value_types.ts";
import { defaultMinIsr, MAX_DEFAULT_REPLICAS } from "./limits.ts";

/** Keys about security that Rivulet does not act on, each with what to do instead. The first match applies. */
const PROTECTIONS: readonly [keys: RegExp, remedy: string][] = [
  [/^uplink\.ssl\./, "the uplink takes PEM files, as uplink.ssl.truststore.location and uplink.ssl.keystore.location"],
  [/^uplink\.sasl\./, "the uplink logs in by uplink.sasl.mechanism, uplink.sasl.username and uplink.sasl.password"],
  [
    /\.connections\.max\.reauth\./,
    "a listener has one limit for all mechanisms, in listener.name.NAME.connections.max.reauth.ms",
  ],
  [/jaas\./, "users are kept in the cluster; set RIVULET_ADMIN_PASSWORD, and add the others with rivulet users"],
  [
    /(^|\.)sasl\.|^delegation\.token\.(secret|master)|(^|\.)principal\.builder/,
    "clients log in with PLAIN or SCRAM, as sasl.enabled.mechanisms says",
  ],
  [/admin\.password/, "the password of admin goes in RIVULET_ADMIN_PASSWORD"],
  [/ssl\.key\.password/, "the password of the key goes in RIVULET_SSL_KEY_PASSWORD"],
  [/ssl\.principal\.mapping/, "a client's name is the whole subject of its certificate, as in User:CN=till,O=Shop"],
  [/(^|\.)(ssl|tls)\.(.*\.)?(protocols?|version|ciphers?)\b/, "TLS is 1.2 or 1.3 with fixed ciphers"],
  [/(^|\.)(ssl|tls)\.crl\b/, "there are no revocation lists, so deny a certificate's principal with an ACL"],
  [
    /(^|\.)(ssl|tls)\.(ca|truststore)\b/,
    "the authorities for client certificates go in the PEM file that ssl.truststore.location names",
  ],
  [
    /(^|\.)(ssl|tls)\.(key|keystore|cert|certificate)\b/,
    "the key and its certificates go together in the PEM file that ssl.keystore.location names",
  ],
  [/(^|\.)(ssl|tls)\./, "TLS is set up by ssl.keystore.location, ssl.client.auth and ssl.truststore.location"],
  [/authorizer|super\.users|allow\.everyone|\.policy\.class\.name$/, "access is controlled by ACLs and super.users"],
  [/^security\.providers$/, "the cryptography is Deno's own, and cannot be replaced"],
  [
    /^confluent\.(.*\.)?(security|audit|encryption|schema\.validation)\b/,
    "there is no audit log, encryption on disk or schema validation",
  ],
];

/** Nodes prove the cluster secret to each other and encrypt their links, whatever these say. */
const BETWEEN_NODES =
  /^zookeeper\.|^ssl\.endpoint\.identification\.algorithm$|^sasl\.mechanism\.(inter\.broker|controller)\.protocol$/;

/**
 * A PEM store has no password. These keys are let through, because refusing them would hide the advice on converting a
 * store.
 */
const STORE_PASSWORD = /(^|\.)ssl\.(key|trust)store\.password$/;

const INTERNAL_REPLICATION = /^(offsets\.topic|transaction\.state\.log)\.replication\.factor$/;

/** As in `${file:/etc/secrets.properties:password}`. */
const PROVIDER_REFERENCE = /^\$\{[\w.-]+:.+\}$/;

/** For a key that is not one of the settings. The value is never shown, since it may be a password. */
export function refuseSecurity({ key, text, origin }: Assignment): void {
  // After a mistyped separator, the value is part of the key.
  const name = /[\w.-]+/.exec(key)?.[0] ?? "";
  if ((name === key && text === "") || BETWEEN_NODES.test(name)) return;
  if (name === key && STORE_PASSWORD.test(key)) return;
  if (key.startsWith("confluent.") && text.toLowerCase() === "false") return;
  if (key === "ssl.principal.mapping.rules" && text === "DEFAULT") return;
  const refuse = (remedy: string) => new StartupError(`${origin}: Cannot honour ${name}: ${remedy}; remove it`);
  if (key === "security.protocol" && text.toUpperCase() !== "PLAINTEXT") {
    throw refuse("that is a client's setting, and a broker has the protocol in listeners");
  }
  const [, remedy] = PROTECTIONS.find(([keys]) => keys.test(name.replace(/[_-]/g, "."))) ?? [];
  if (remedy) throw refuse(remedy);
}

/** Internal topics follow the size of the cluster, which is no reason to give them fewer copies than were asked for. */
export function refuseFewerCopies(assignment: Assignment, minIsr: number | null): void {
  const { key, text } = assignment;
  if (INTERNAL_REPLICATION.test(key) && Number(text) > MAX_DEFAULT_REPLICAS) {
    throw refusal(assignment, `internal topics have at most ${MAX_DEFAULT_REPLICAS} replicas; remove it`);
  }
  if (key === "transaction.state.log.min.isr" && Number(text) > (minIsr ?? defaultMinIsr(MAX_DEFAULT_REPLICAS))) {
    throw refusal(assignment, "internal topics follow min.insync.replicas; raise that too, or remove this");
  }
}

/** No provider is run, so the reference itself would be the password, and anybody could guess it. */
export function refuseProviderReference({ key, text, origin }: Assignment): void {
  if (!findSetting(key)?.setting.isSecret || !PROVIDER_REFERENCE.test(text)) return;
  throw new StartupError(
    `${origin}: Cannot honour ${key}: config providers are not run; name a file with the secret in ${
      variableFor(key)
    }_FILE`,
  );
}

/** Started alone from such a file, each box would become a separate cluster with one copy of its data. */
export function refuseCluster(assignment: Assignment, nodeId: number | undefined, isClustered: boolean): void {
  if (isClustered && assignment.key === "process.roles" && assignment.text.toLowerCase() === "controller") {
    throw refusal(assignment, "a node that only keeps the metadata is a witness; remove it and pass --witness");
  }
  const remedy = isClustered ? undefined : singleBrokerRemedy(assignment, nodeId);
  if (remedy === undefined) return;
  const flags = "pass --cluster NAME --expect N and set RIVULET_CLUSTER_SECRET";
  throw refusal(assignment, `it describes several nodes; for a cluster, ${flags}; to run alone, ${remedy}`);
}

function singleBrokerRemedy({ key, text, rank }: Assignment, nodeId: number | undefined): string | undefined {
  const items = splitList(text.toLowerCase());
  switch (key) {
    case "process.roles":
      return items.length === 1 ? "write process.roles=broker,controller or remove it" : undefined;
    case "controller.quorum.voters": {
      const isOther = (voter: string) => nodeId !== undefined && parseInt(voter) !== nodeId;
      return items.length > 1 || items.some(isOther) ? "remove it" : undefined;
    }
    case "controller.quorum.bootstrap.servers":
    case "zookeeper.connect":
      return items.length > 1 ? "remove it" : undefined;
  }
  // Outside a file, a setting that Rivulet honours was not inherited from a Kafka cluster.
  if (rank !== Rank.File && BROKER_SETTINGS.has(key)) return undefined;
  const countsReplicas = /\.replication\.factor$|\.min\.isr$|^min\.insync\.replicas$/.test(key);
  return countsReplicas && Number(text) > 1 ? `write ${key}=1 or remove it` : undefined;
}
