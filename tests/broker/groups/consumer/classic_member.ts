import {
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
} from "../../../../protocol/consumer_protocol.ts";
import { syncGroupApi } from "../../../../protocol/messages/sync_group.ts";
import { GroupClient } from "../wire.ts";

const named = (partitions) => [{ name: "orders", partitions }];
const numbersIn = (topics) => topics.flatMap(({ partitions }) => partitions);

/** A classic consumer of `orders`, which holds and gives up partitions as the Java client does. */
export class ClassicMember extends GroupClient {
  partitions = [];
  mustJoin = true;
  #joined;

  constructor(sim, { isCooperative = false, partitionCount = 2, ...identity } = {}) {
    super(sim, identity);
    Object.assign(this, { isCooperative, partitionCount });
  }

  async enter(fields?) {
    if (!this.isCooperative) this.partitions = [];
    const metadata = encodeSubscription(["orders"], this.isCooperative ? named(this.partitions) : undefined);
    this.#joined = await this.join({ protocols: [{ name: "range", metadata }], ...fields });
    return this.#joined.errorCode;
  }

  /** Gives the partitions that it is assigned, or an error code. It has yet to act on them. */
  async learn() {
    const request = { protocolType: "consumer", protocolName: "range", assignments: this.#shareOut() };
    const { errorCode, assignment } = await this.call(syncGroupApi, request);
    return errorCode || numbersIn(decodeAssignment(assignment).topics);
  }

  take(assigned) {
    this.mustJoin = this.partitions.some((partition) => !assigned.includes(partition));
    return this.partitions = assigned;
  }

  /** Gives the partitions that it owns afterwards, or an error code. */
  async rebalance(fields?) {
    const assigned = await this.enter(fields) || await this.learn();
    return typeof assigned === "number" ? assigned : this.take(assigned);
  }

  /** As a cooperative leader does, it holds back a partition that another member still owns. */
  #shareOut() {
    const members = this.#joined.members.toSorted((a, b) => a.memberId < b.memberId ? -1 : 1);
    const owned = members.map(({ metadata }) => numbersIn(decodeSubscription(metadata).owned));
    return members.map(({ memberId }, at) => {
      const share = [...Array(this.partitionCount).keys()].filter((partition) =>
        partition % members.length === at && !owned.some((held, other) => other !== at && held.includes(partition))
      );
      return { memberId, assignment: encodeAssignment(named(share)) };
    });
  }
}
