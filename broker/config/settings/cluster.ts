/** How nodes find each other, and replicate. */
import { address, boolean, clusterName, int, listOf, long, port, secret } from "../value_types.ts";
import { MAX_NODES } from "../limits.ts";
import { type Definitions, MINUTE_MS } from "./definition.ts";

export const CLUSTER_SETTINGS = {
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
} as const satisfies Definitions;
