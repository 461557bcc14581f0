import type { MemoryShare } from "../../host/memory_share.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { transferIfBetterConnected } from "./controller_transfer.ts";
import { type Method, method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import type { Quorum } from "./quorum.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { ActiveController, Decision } from "./active_controller.ts";
import { Command } from "../metadata/commands.ts";
import { decide } from "../controller/controller.ts";
import type { Image } from "../metadata/image.ts";
import type { MetadataRecord, NodeState } from "../metadata/records.ts";

const SUBMIT_TIMEOUT_MS = 15_000;
const RETRY_MS = 100;

/** The metadata log as its leader sees it. */
export const QuorumReport = is.object({
  leader: is.string,
  term: is.integer,
  commitOffset: is.integer,
  members: is.array(
    is.object({ directoryId: is.string, isVoter: is.boolean, endOffset: is.integer, silenceMs: is.number }),
  ),
});
export type QuorumReport = is.Infer<typeof QuorumReport>;

const commandMethod = method("command", Command, Decision);
const quorumMethod = method("describeQuorum", is.nothing, QuorumReport);

/** The cluster's metadata as this node knows it, and the way to change it from any node. */
export class Metadata {
  readonly #controller: ActiveController;

  constructor(
    private readonly host: Host,
    config: BrokerConfig,
    readonly clusterId: string,
    private readonly quorum: Quorum,
    private readonly peers: Peers,
    partitionMemory: MemoryShare,
  ) {
    this.#controller = new ActiveController(host, config, quorum, peers, partitionMemory);
    const count = () => {
      const nodeId = this.image.nodeOfDirectory(quorum.raft.self)?.id ?? -1;
      partitionMemory.take(this.image.memoryBytesOn(nodeId) - partitionMemory.usedBytes);
    };
    count();
    quorum.onImageChange(count);
    peers.onTick(() => transferIfBetterConnected(quorum, peers));
    peers.handle(commandMethod, (command) => this.#controller.execute(command));
    peers.handle(quorumMethod, () => this.#reportQuorum());
  }

  /** Ask again after an `await`: a snapshot replaces it. */
  get image(): Image {
    return this.quorum.image;
  }

  get controller(): NodeState | undefined {
    const { leader } = this.quorum.raft;
    return leader === undefined ? undefined : this.image.nodeOfDirectory(leader);
  }

  onChange(listener: () => void): Disposable {
    return this.quorum.onImageChange(listener);
  }

  /** Returns what `submit` would commit, or throws what it would throw, as far as this node can tell. */
  preview(command: Command, image: Image): readonly MetadataRecord[] {
    return decide(image, command, this.#controller.circumstances).records;
  }

  /** As `preview`, but leaves out repairs to other topics, since finding those takes a walk through them all. */
  validate(command: Command): readonly MetadataRecord[] {
    return decide(this.image, command, this.#controller.circumstances, new Set()).records;
  }

  /**
   * Resolves with the command's records once they are committed and in this node's image. Refusals are `KafkaError`s;
   * after RequestTimedOut the command may or may not have been carried out.
   */
  async submit(command: Command, timeoutMs = SUBMIT_TIMEOUT_MS): Promise<readonly MetadataRecord[]> {
    const { records, offset } = await this.#askController(
      commandMethod,
      command,
      timeoutMs,
      () => this.#controller.execute(command),
    );
    if (await this.quorum.until(() => this.quorum.appliedOffset >= offset, timeoutMs)) return records;
    throw new KafkaError(ErrorCode.RequestTimedOut, "The change was made, but has not reached this node");
  }

  describeQuorum(): Promise<QuorumReport> {
    return this.#askController(quorumMethod, undefined, SUBMIT_TIMEOUT_MS, () => this.#reportQuorum());
  }

  /** Tries again only where it is certain that nothing was done. */
  async #askController<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    timeoutMs: number,
    answerHere: () => Response | Promise<Response>,
  ): Promise<Response> {
    const { quorum, peers, host: { clock } } = this;
    const timedOut = () =>
      new KafkaError(ErrorCode.RequestTimedOut, "No controller answered; too many of the cluster's nodes may be down");
    const deadline = Promise.withResolvers<never>();
    let isLate = false;
    deadline.promise.catch(() => isLate = true);
    using _timer = clock.after(timeoutMs, () => deadline.reject(timedOut()));

    while (!isLate && !quorum.isClosed) {
      const { leader, self } = quorum.raft;
      // A node that has not registered yet is sent no Raft messages, and goes by what its peers say.
      const controller = leader
        ? peers.get(leader)
        : peers.all().find(({ standing }) => standing.roll && standing.clusterId === this.clusterId);
      try {
        if (leader === self) return await Promise.race([answerHere(), deadline.promise]);
        if (controller) return await Promise.race([controller.link.call(method, request), deadline.promise]);
      } catch (error) {
        if (!isRefusal(error, ErrorCode.NotController, ErrorCode.BrokerNotAvailable)) throw error;
      }
      await quorum.until(() => quorum.raft.leader !== leader, RETRY_MS);
    }
    throw timedOut();
  }

  #reportQuorum(): QuorumReport {
    const { role, self, term, commitOffset, progress, log } = this.quorum.raft;
    if (role !== "leader") throw new KafkaError(ErrorCode.NotController, "This node is not the controller");
    const members = Array.from(progress, ([directoryId, { matchOffset, heardMs }]) => ({
      directoryId,
      isVoter: log.voters.includes(directoryId),
      endOffset: matchOffset,
      silenceMs: directoryId === self ? 0 : this.peers.awakeMs - heardMs,
    }));
    return { leader: self, term, commitOffset, members };
  }
}
