import type { Random } from "../../host/mod.ts";
import { lossOf, mergeLosses } from "../base/losses.ts";
import type { LossReport } from "../base/problem.ts";
import type { TopicConfig } from "../config/mod.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { withNewEpochId } from "./epoch_ids.ts";
import { type ChangeMark, type TopicScope, unionOf } from "../metadata/change_log.ts";
import type { Image } from "../metadata/image.ts";
import {
  lossesRecord,
  type MetadataRecord,
  NO_LEADER,
  type NodeState,
  type PartitionState,
  type TopicState,
} from "../metadata/records.ts";

/** What the controller knows of the process that a node registered. For a while it may be neither heard nor lost. */
export interface Liveness {
  readonly isHeard: boolean;
  /** It has answered since another node was last lost or asked to leave. Nodes that fail together are noticed one by one. */
  readonly isSurvivor: boolean;
  /** Known to have ended, or silent for too long. */
  readonly isLost: boolean;
  /** Heard for long enough that boxes which booted with it should have appeared. */
  readonly isSettled: boolean;
  /** Heard for so long that even a box which boots slowly should have appeared. */
  readonly isLongSettled: boolean;
  /** Heard for long enough to be given back the partitions that prefer it. */
  readonly isSteady: boolean;
  /** Lost for so long that others should take its place. */
  readonly isOverdue: boolean;
  /** Has the whole metadata log. */
  readonly isCaughtUp: boolean;
}

/** Everything that a decision depends on besides the image. */
export interface Circumstances {
  readonly random: Random;
  /** The controller's directory id. */
  readonly self: string;
  readonly rebalancesLeaders: boolean;
  wallMs(): number;
  liveness(node: NodeState): Liveness;
  configOf(image: Image, topic: TopicState): TopicConfig;
}

export interface PartitionContext extends TopicIdPartition {
  readonly topic: TopicState;
  readonly config: TopicConfig;
}

/** A decision in the making: its records so far, and a private image that already shows them. */
export class Draft {
  readonly image: Image;
  readonly records: MetadataRecord[] = [];
  /** For the log, once the records are committed. */
  readonly notes: string[] = [];
  readonly warnings: string[] = [];
  readonly #start: ChangeMark;
  #lossesRecord?: MetadataRecord;

  /** Only the topics in `unsettled` may be out of line with the committed nodes and their present liveness. */
  constructor(committed: Image, readonly circumstances: Circumstances, private readonly unsettled: TopicScope = "all") {
    this.image = committed.fork();
    this.#start = this.image.changes.mark;
  }

  /** The topics that the records so far bear on. */
  get changedTopics(): TopicScope {
    return this.image.changes.since(this.#start);
  }

  /** The topics that may have to be brought in line with the nodes. */
  get unsettledTopics(): TopicScope {
    return unionOf(this.unsettled, this.changedTopics);
  }

  add(record: MetadataRecord): void {
    this.image.apply(record);
    this.records.push(record);
  }

  changeNode(node: NodeState, changes: Partial<NodeState>, note: string): void {
    this.add({ kind: "node", node: { ...node, ...changes } });
    this.notes.push(`Node ${node.id} ${note}`);
  }

  /** The loss is committed, and logged, together with the decision that causes it. */
  reportLoss(report: LossReport): void {
    const { image, circumstances } = this;
    const open = mergeLosses([...image.losses.open, lossOf(report, circumstances.random, circumstances.wallMs())]);
    // Each record holds the whole list, so one decision needs only its last.
    if (this.#lossesRecord) this.records.splice(this.records.indexOf(this.#lossesRecord), 1);
    this.add(this.#lossesRecord = lossesRecord(image, { ...image.losses, open }));
    this.warnings.push(report.summary);
  }

  /** Passes every partition in `scope` through `change`. Each that comes back as another object gets new epochs. */
  changePartitions(
    change: (state: PartitionState, context: PartitionContext) => PartitionState,
    scope: TopicScope = "all",
  ): void {
    for (const topic of this.image.topicsIn(scope)) {
      const configOf = () => this.circumstances.configOf(this.image, topic);
      let config: TopicConfig | undefined;
      const changes = topic.partitions.flatMap((old, index) => {
        const state = change(old, {
          topic,
          topicId: topic.id,
          index,
          get config() {
            return config ??= configOf();
          },
        });
        if (state === old) return [];
        const isElected = state.leader !== old.leader && state.leader !== NO_LEADER;
        const leaderEpoch = Math.max(old.leaderEpoch, state.leaderEpoch) + Number(isElected);
        const next = { ...state, leaderEpoch, partitionEpoch: old.partitionEpoch + 1 };
        return [
          [
            index,
            isElected ? withNewEpochId(this.image, this.circumstances.random, next, { topic, index }) : next,
          ] as const,
        ];
      });
      if (changes.length > 0) this.add({ kind: "partitions", topicId: topic.id, changes });
    }
  }

  liveness(nodeId: number): Liveness {
    return this.circumstances.liveness(this.image.nodes.get(nodeId)!);
  }

  /** Tells of each node whether it can be relied on for this partition right now. */
  isAvailableFor({ offline }: PartitionState): (nodeId: number) => boolean {
    return offline ? (nodeId) => this.isAvailable(nodeId) && !offline.includes(nodeId) : this.isAvailable;
  }

  /** Whether the node can be relied on right now. */
  readonly isAvailable = (nodeId: number): boolean =>
    this.image.nodes.get(nodeId)?.status === "active" && this.liveness(nodeId).isHeard;
}
