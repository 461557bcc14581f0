import { ErrorCode, isRefusal, KafkaError } from "../../../protocol/errors.ts";
import type { DeliveryState } from "../../coordinators/groups/share/state.ts";
import type { Partition } from "../../partitions/partition.ts";
import { readShareState, writeShareState } from "../share_state.ts";
import type { RecordState, Run } from "./in_flight.ts";

export type StateContext = Parameters<typeof readShareState>[0];
type Key = Parameters<typeof readShareState>[1];

export type WriteOutcome = "stored" | "fenced" | KafkaError;

const FENCES = [ErrorCode.FencedStateEpoch, ErrorCode.FencedLeaderEpoch, ErrorCode.GroupIdNotFound];

/** A leader's hold on what the coordinator keeps of one share partition. Reading it again ends every earlier hold. */
export class StoredState {
  private constructor(
    private readonly context: StateContext,
    private readonly key: Key,
    readonly stateEpoch: number,
  ) {}

  /** The start offset is undefined if the group has never read the partition. */
  static async read(context: StateContext, groupId: string, { id: { topicId, index }, leaderEpoch }: Partition) {
    const key = { groupId, topicId, index, leaderEpoch };
    const { stateEpoch, startOffset, batches } = await readShareState(context, key).catch(refuse);
    const runs = batches.map(({ firstOffset, lastOffset, deliveryState, deliveryCount }): Run => ({
      offset: firstOffset,
      endOffset: lastOffset + 1,
      state: deliveryState as number as RecordState,
      deliveryCount,
    }));
    const stored = new StoredState(context, key, stateEpoch);
    return { stored, startOffset: startOffset < 0 ? undefined : startOffset, runs };
  }

  get leaderEpoch(): number {
    return this.key.leaderEpoch;
  }

  /** Stores nothing. */
  checkHold(): Promise<WriteOutcome> {
    return this.replace(0, 0, []);
  }

  /**
   * The coordinator stores only a `sequence` higher than its last, which begins at 0, and otherwise just checks the hold.
   *
   * Gives an error if this hold is good, but the coordinator has no room for a larger state. After one that is thrown, the
   * write may or may not take effect.
   */
  async replace(
    sequence: number,
    startOffset: number,
    runs: readonly Run[],
  ): Promise<WriteOutcome> {
    const { context, key, stateEpoch } = this;
    const batches = runs.map(({ offset, endOffset, state, deliveryCount }) => ({
      firstOffset: offset,
      lastOffset: endOffset - 1,
      deliveryState: state as number as DeliveryState,
      deliveryCount,
    }));
    try {
      await writeShareState(context, { ...key, stateEpoch, sequence, startOffset, batches });
      return "stored";
    } catch (error) {
      if (error instanceof KafkaError && error.code === ErrorCode.PolicyViolation) {
        return new KafkaError(ErrorCode.KafkaStorageError, error.message);
      }
      return isRefusal(error, ...FENCES) ? "fenced" : refuse(error);
    }
  }
}

/** Java's consumer fails for good on a coordinator's code in a fetch, and tries again after these. */
function refuse(error: unknown): never {
  if (!(error instanceof KafkaError) || error.code === ErrorCode.UnknownTopicId) throw error;
  if (error.code === ErrorCode.GroupIdNotFound) throw new KafkaError(ErrorCode.UnknownTopicOrPartition, error.message);
  const code = FENCES.includes(error.code) ? ErrorCode.NotLeaderOrFollower : ErrorCode.KafkaStorageError;
  throw new KafkaError(code, error.message);
}
