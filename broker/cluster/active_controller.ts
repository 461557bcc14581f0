import { Serial } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import type { Peers } from "../peers/peers.ts";
import type { Quorum } from "./quorum.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import { describeChanges } from "../controller/change_notes.ts";
import { MetadataMemoryFull } from "../controller/memory.ts";
import type { ChangeMark } from "../metadata/change_log.ts";
import type { Command } from "../metadata/commands.ts";
import { decide } from "../controller/controller.ts";
import type { Circumstances, Draft, Liveness } from "../controller/draft.ts";
import { MetadataRecord, type NodeState } from "../metadata/records.ts";

const COMMIT_TIMEOUT_MS = 10_000;
const DIAL_BACK_MS = 2000;
const LIVENESS_CHECK_MS = 1000;
/** Boxes on one power feed finish booting within about this much of each other. */
const SETTLING_MS = 5000;
const LONG_SETTLING_MS = 90_000;
/** Each of these may move a node's partitions to other nodes, so it first checks that those are still alive. */
const MOVES_PARTITIONS: readonly Command["kind"][] = ["register", "stop", "standDown", "logsOffline", "logsOnline"];

export const Decision = is.object({
  records: is.array(MetadataRecord),
  /** An image that has been replayed up to here shows the decision. */
  offset: is.integer,
});
export type Decision = is.Infer<typeof Decision>;

/** Runs the controller while this node leads the quorum: commits its decisions, and tells it what becomes of the nodes. */
export class ActiveController {
  readonly circumstances: Circumstances;
  /** One at a time, so that each is decided on the committed outcome of all before it. */
  readonly #commands = new Serial();
  #lastUpkeepInputs = "";
  /** What the last upkeep that was carried out went by. Under the same liveness, only later changes need another look. */
  #settled?: { readonly mark: ChangeMark; readonly liveness: string };
  #isUpkeepQueued = false;
  #announcedTerm = 0;

  constructor(
    private readonly host: Host,
    private readonly config: BrokerConfig,
    private readonly quorum: Quorum,
    private readonly peers: Peers,
    private readonly partitionMemory: MemoryShare,
  ) {
    const { self } = quorum.raft;
    this.circumstances = {
      random: host.random,
      self,
      rebalancesLeaders: config.settings["auto.leader.rebalance.enable"],
      wallMs: () => host.clock.wallMs(),
      liveness: (node) => this.#liveness(node),
      configOf: (image, topic) => topicConfig(config, image, image.nodeOfDirectory(self)?.id ?? -1, topic),
    };
    quorum.onStep(() => this.#noteOtherController());
    quorum.onStep(() => this.#scheduleUpkeep());
  }

  /** Throws NotController if nothing was done, and RequestTimedOut if the decision may or may not be committed. */
  async execute(command: Command): Promise<Decision> {
    // A node that cannot be dialled back would be fenced as soon as it had registered.
    if (
      command.kind === "register" &&
      !await this.quorum.until(() => this.#incarnationOf(command.directoryId) === command.incarnation, DIAL_BACK_MS)
    ) {
      throw new KafkaError(ErrorCode.RequestTimedOut, "the controller cannot reach this node's peer port");
    }
    if (MOVES_PARTITIONS.includes(command.kind) && this.quorum.raft.role === "leader") {
      this.peers.recheckLiveness();
      await this.quorum.until(() => this.peers.all().every(({ isSurvivor }) => isSurvivor), LIVENESS_CHECK_MS);
    }
    return await this.#commands.run(async () => {
      const { quorum, quorum: { raft } } = this;
      await quorum.until(() => raft.role !== "leader" || raft.isActiveLeader, COMMIT_TIMEOUT_MS);
      if (!raft.isActiveLeader || quorum.isClosed) {
        throw new KafkaError(ErrorCode.NotController, "This node is not the controller");
      }
      const { image } = quorum;
      const { term } = raft;
      const basis = { mark: image.changes.mark, liveness: this.#livenessOfAll() };
      if (basis.liveness !== this.#settled?.liveness) this.#settled = undefined;
      const draft = this.#decide(command);
      if (draft.records.length === 0) {
        if (command.kind === "upkeep") this.#settled = basis;
        return { records: [], offset: raft.commitOffset };
      }

      // The other nodes would refuse such an entry, and with it all that follow.
      // It is no invariant, since a value from a client could be the cause, and nothing has been changed yet.
      if (!draft.records.every(MetadataRecord)) {
        throw new Error(`The ${command.kind} command led to a misshapen record`);
      }

      const notes = [...draft.notes, ...describeChanges(image, draft.image, draft.changedTopics)];
      quorum.propose(draft.records);
      const offset = raft.log.endOffset;
      await quorum.until(() => raft.commitOffset >= offset || raft.role !== "leader", COMMIT_TIMEOUT_MS);
      if (raft.commitOffset < offset || raft.term !== term) {
        throw new KafkaError(ErrorCode.RequestTimedOut, "The controller could not confirm the change");
      }
      if (command.kind === "upkeep") this.#settled = basis;
      for (const note of notes) this.host.logger.info(note);
      for (const warning of draft.warnings) this.host.logger.warn(warning);
      return { records: draft.records, offset };
    });
  }

  #decide(command: Command): Draft {
    const { image } = this.quorum;
    try {
      return decide(image, command, this.circumstances, image.changes.since(this.#settled?.mark));
    } catch (error) {
      if (error instanceof MetadataMemoryFull) {
        this.partitionMemory.refuse();
        // A client whose write would have made the topic hears only a code.
        this.host.logger.warn(error.message);
      }
      throw error;
    }
  }

  /** As far as it bears on partitions. Whether a node has caught up changes with every entry, and matters only to voters. */
  #livenessOfAll(): string {
    const { raft, image } = this.quorum;
    const nodes = image.nodes.values().map((node) => ({ ...this.#liveness(node), isCaughtUp: undefined }));
    return JSON.stringify([raft.term, ...nodes]);
  }

  /** Only the controller logs changes to nodes and partitions, so the other nodes log which node that is. */
  #noteOtherController(): void {
    const { raft: { leader, self, term }, image } = this.quorum;
    if (leader === undefined || leader === self || term === this.#announcedTerm) return;
    const node = image.nodeOfDirectory(leader);
    if (!node) return;
    this.#announcedTerm = term;
    this.host.logger.info(`Node ${node.id} is now the controller`);
  }

  /** Upkeep depends only on the image and the nodes' liveness, so it is due exactly when one of those has changed. */
  #scheduleUpkeep(): void {
    const { raft, image } = this.quorum;
    if (!raft.isActiveLeader || this.#isUpkeepQueued || this.quorum.isClosed) return;
    // Its own registration comes first, or it would begin by fencing its own last process.
    if (image.nodeOfDirectory(raft.self)?.incarnation !== this.peers.incarnation) return;
    if (raft.term !== this.#announcedTerm && image.nodes.size > 1) {
      this.host.logger.info("This node is now the controller");
    }
    this.#announcedTerm = raft.term;
    // A controller that hears no majority is itself the one that is cut off.
    const heard = image.voters.filter((id) => id === raft.self || this.peers.get(id));
    if (heard.length <= image.voters.length / 2) return;

    const inputs = JSON.stringify([raft.commitOffset, ...image.nodes.values().map((node) => this.#liveness(node))]);
    if (inputs === this.#lastUpkeepInputs) return;
    this.#lastUpkeepInputs = inputs;
    this.#isUpkeepQueued = true;
    this.execute({ kind: "upkeep" }).then(({ records }) => {
      if (records.length === 0 && this.quorum.image.nodeOfDirectory(raft.self)?.leaving) {
        this.quorum.transferLeadership();
      }
    }, ignoreRefusal).then(() => {
      this.#isUpkeepQueued = false;
      this.#scheduleUpkeep();
    });
  }

  /** The incarnation that answers for a directory. */
  #incarnationOf(directoryId: string): string | undefined {
    return directoryId === this.quorum.raft.self
      ? this.peers.incarnation
      : this.peers.get(directoryId)?.link.peer.incarnation;
  }

  #liveness({ directoryId, incarnation }: NodeState): Liveness {
    const { peers, quorum: { raft }, config: { settings } } = this;
    const isSelf = directoryId === raft.self;
    const peer = peers.get(directoryId);
    const running = this.#incarnationOf(directoryId);
    const isHeard = running === incarnation;
    const heardMs = isSelf ? peers.awakeMs : peer ? peers.awakeMs - peer.sinceMs : 0;
    const silenceMs = isSelf ? 0 : peers.silenceMs(directoryId);
    const isDisplaced = !peer && peers.book.isDisplaced(directoryId);
    const isLost = !isHeard && (running !== undefined || peers.hasEnded(directoryId) || silenceMs > peers.timeoutMs);
    return {
      isHeard,
      isSurvivor: isHeard && (isSelf || peer!.isSurvivor),
      isLost,
      isSettled: isHeard && heardMs >= SETTLING_MS,
      isLongSettled: isHeard && heardMs >= LONG_SETTLING_MS,
      isSteady: isHeard && heardMs >= settings["leader.imbalance.check.interval.seconds"] * 1000,
      isOverdue: isLost && (isDisplaced || silenceMs >= settings["node.replacement.delay.ms"]),
      isCaughtUp: (raft.progress.get(directoryId)?.matchOffset ?? 0) >= raft.commitOffset,
    };
  }
}
