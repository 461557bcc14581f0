import type { Address } from "../../host/mod.ts";
import type { ListenerConfig } from "./listener.ts";
import type { Given } from "./given.ts";
import { isLoopback } from "./hosts.ts";

export const PEER_PORT_DISTANCE = 100;
const ADVISED_SECRET_LENGTH = 16;
const MAKE_SECRET = "export RIVULET_CLUSTER_SECRET=$(head -c 24 /dev/urandom | base64)";

export interface ClusterConfig {
  readonly name: string;
  readonly secret: string;
  /** Accepted too, while the nodes are given `secret` one at a time. */
  readonly oldSecret: string | null;
  readonly expect: number | null;
  /** Null where the other nodes are found by mDNS. */
  readonly peers: readonly Address[] | null;
  readonly isWitness: boolean;
  readonly bind: Address;
}

/** Undefined for a broker that runs alone. */
export function resolveCluster(
  given: Given,
  listeners: readonly ListenerConfig[],
  http: Address,
): ClusterConfig | undefined {
  const name = given.value("cluster");
  if (name === null) {
    for (const setting of ["cluster.old.secret", "expect", "peers", "peer.port", "witness"] as const) {
      if (given.value(setting)) given.refuse(setting, "it is for a node of a cluster; add --cluster NAME");
    }
    return undefined;
  }
  const secret = given.value("cluster.secret");
  if (secret === null) {
    return given.refuse("cluster", `a cluster needs a secret, the same on every node; make one with: ${MAKE_SECRET}`);
  }
  if (secret.length < ADVISED_SECRET_LENGTH) {
    given.notices.push(`The cluster secret is short enough to be guessed; make a better one with: ${MAKE_SECRET}`);
  }
  const oldSecret = given.value("cluster.old.secret");
  if (oldSecret === secret) {
    given.refuse("cluster.old.secret", `it is the cluster secret as well; make a new one with: ${MAKE_SECRET}`);
  }

  const first = listeners[0].bind;
  const { host } = listeners.find(({ bind }) => !isLoopback(bind.host))?.bind ?? first;
  const port = given.value("peer.port") ?? (first.port && first.port + PEER_PORT_DISTANCE);
  if (
    port > 65535 || (port !== 0 && [http, ...listeners.map(({ bind }) => bind)].some((other) => other.port === port))
  ) {
    given.refuse(
      given.choice("peer.port") ? "peer.port" : "cluster",
      `port ${port} is not free for peers; pass another --peer-port`,
    );
  }
  const peers = given.value("peers");
  const remote = peers?.find((peer) => /^[\d.]+$/.test(peer.host) && !isLoopback(peer.host));
  if (isLoopback(host) && remote) {
    given.refuse(
      "peers",
      `${remote.host} cannot reach a node that listens on loopback; add --host 0.0.0.0`,
    );
  }
  if (isLoopback(host) && !peers) {
    given.notices.push("This node listens on loopback, so it finds only nodes on this machine; for others, add --host");
  }
  return {
    name,
    secret,
    oldSecret,
    expect: given.value("expect"),
    peers,
    isWitness: given.value("witness"),
    bind: { host, port },
  };
}
