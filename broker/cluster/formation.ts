import { Serial, sleep } from "../../host/async.ts";
import { formatAddress } from "../../host/mod.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import * as is from "../base/shape.ts";
import type { ClusterConfig } from "../config/mod.ts";
import { awaitedNodes } from "./diagnosis.ts";
import { method } from "../peers/link.ts";
import type { Peer, Peers } from "../peers/peers.ts";
import { EMPTY_SNAPSHOT, RaftStore } from "../raft/store.ts";
import type { MetadataRecord } from "../metadata/records.ts";

const ROUND_MS = 100;

/** Names one attempt by one node to found the cluster. */
const Attempt = is.object({ attempt: is.string });

const askPromise = method("askPromise", Attempt, is.object({ isPromised: is.boolean }), { isOpen: true });
const askIfOver = method("askIfOver", Attempt, is.object({ isOver: is.boolean }), { isOpen: true });

/** Makes this node the only voter of a new cluster, which serves once it has `awaitedNodes`. */
export async function foundCluster(
  directory: DataDirectory,
  clusterName: string | undefined,
  awaitedNodes: number,
): Promise<void> {
  await RaftStore.create<MetadataRecord>(directory, {
    offset: 1,
    term: 0,
    records: [{ kind: "voters", voters: [directory.identity.directoryId] }, { kind: "formation", awaitedNodes }],
  });
  await directory.updateIdentity({ clusterId: randomId(directory.host), clusterName, promise: undefined });
}

/**
 * Takes a node that has no cluster into one. It joins any that it finds. Failing that, the lowest directory id founds
 * one, once `--expect` nodes have durably promised to found with nobody else. That is more than half of the boxes, so
 * two attempts cannot both succeed.
 */
export class Formation {
  wait = awaitedNodes("the other nodes");
  #attempt?: string;
  /** Promising, founding and joining each read the identity and then write it. */
  readonly #steps = new Serial();

  constructor(
    private readonly directory: DataDirectory,
    private readonly cluster: ClusterConfig,
    private readonly peers: Peers,
  ) {
    peers.handle(
      askPromise,
      ({ attempt }, { peer }) => this.#steps.run(() => this.#promise(peer.directoryId, attempt)),
    );
    // A node that has founded has no attempt either, but its cluster is what the asker should find.
    peers.handle(
      askIfOver,
      ({ attempt }) => ({ isOver: attempt !== this.#attempt && directory.identity.clusterId === null }),
    );
  }

  /** Resolves once the identity names a cluster, or `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    while (this.directory.identity.clusterId === null && !signal.aborted) {
      await this.#round();
      if (this.directory.identity.clusterId === null) await sleep(this.directory.host.clock, ROUND_MS, signal);
    }
    await this.#steps.idle();
  }

  async #round(): Promise<void> {
    const { cluster: { name, expect }, directory } = this;
    const peers = this.peers.all();
    const clusters = Map.groupBy(
      peers.filter(({ standing }) => standing.clusterId),
      ({ standing }) => standing.clusterId!,
    );
    if (clusters.size > 1) {
      this.wait = {
        awaited: `a fault to be mended: ${clusters.size} separate clusters are named ${name}, at ` +
          [...clusters.values()].map(addressesOf).join(" and at "),
        nextStep: "Rename one with --cluster",
      };
    } else if (clusters.size === 1) {
      await this.#steps.run(() => this.#join([...clusters.keys()][0]));
    } else if (directory.identity.promise) {
      await this.#checkPromise(directory.identity.promise);
    } else if (expect === null) {
      this.wait = awaitedNodes(`a running node of cluster ${name}`, "to found it, start its first nodes with --expect");
    } else {
      await this.#collect(peers, expect);
    }
  }

  async #collect(peers: readonly Peer[], expect: number): Promise<void> {
    const { directory } = this;
    const lower = peers.find(({ link, standing }) =>
      standing.expect && link.peer.directoryId < directory.identity.directoryId
    );
    if (lower || peers.length + 1 < expect) {
      this.#attempt = undefined;
      this.wait = awaitedNodes(
        peers.length + 1 < expect
          ? `${expect - peers.length - 1} more of the ${expect} nodes that found cluster ${this.cluster.name}; ` +
            (peers.length > 0 ? `so far there is ${addressesOf(peers)}` : "so far no other has been found")
          : `the node at ${formatAddress(lower!.address)} to found the cluster`,
      );
      return;
    }
    const attempt = this.#attempt ??= randomId(directory.host);
    const answers = await Promise.all(
      peers.map(({ link }) => link.call(askPromise, { attempt }).catch(() => undefined)),
    );
    const holdouts = peers.filter((_, i) => !answers[i]?.isPromised);
    this.wait = awaitedNodes(`the nodes at ${addressesOf(holdouts)} to agree to found the cluster`);
    if (peers.length - holdouts.length + 1 < expect) return;
    await this.#steps.run(async () => {
      if (this.#attempt === attempt) await foundCluster(directory, this.cluster.name, expect);
    });
  }

  async #promise(to: string, attempt: string): Promise<{ isPromised: boolean }> {
    const { clusterId, directoryId, promise } = this.directory.identity;
    const isBound = promise ? promise.to !== to : this.#attempt !== undefined && directoryId < to;
    if (clusterId !== null || isBound) return { isPromised: false };
    this.#attempt = undefined;
    if (promise?.attempt !== attempt) {
      await this.directory.updateIdentity({ promise: { to, attempt } }).catch(this.directory.reportFault);
    }
    return { isPromised: this.directory.identity.promise?.attempt === attempt };
  }

  /** Only the node that holds a promise can release it. */
  async #checkPromise({ to, attempt }: { to: string; attempt: string }): Promise<void> {
    const address = this.peers.book.addressOf(to);
    this.wait = awaitedNodes(
      `the node ${address ? `at ${formatAddress(address)}` : to}, which began to found the cluster`,
      "only if it is gone for good, run rivulet cluster reset-identity here",
    );
    const answer = await this.peers.get(to)?.link.call(askIfOver, { attempt }).catch(() => undefined);
    await this.#steps.run(async () => {
      if (answer?.isOver && this.directory.identity.promise?.attempt === attempt) {
        await this.directory.updateIdentity({ promise: undefined });
      }
    });
  }

  async #join(clusterId: string): Promise<void> {
    await RaftStore.create(this.directory, EMPTY_SNAPSHOT);
    await this.directory.updateIdentity({ clusterId, clusterName: this.cluster.name, promise: undefined });
  }
}

function addressesOf(peers: readonly Peer[]): string {
  return peers.map(({ address }) => formatAddress(address)).join(", ");
}
