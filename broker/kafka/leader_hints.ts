import type { Address } from "../../host/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import type { TopicRef } from "../metadata/image.ts";
import type { Services } from "../services.ts";
import { reachableAddress } from "./addresses.ts";
import type { Session } from "./handler.ts";

interface PartitionResponse {
  readonly errorCode: number;
  currentLeader?: { leaderId?: number; leaderEpoch?: number };
}

/** Tells a client that came to the wrong broker which is the right one, and so saves it a Metadata request. */
export class LeaderHints {
  #addresses?: Map<number, Address>;

  constructor(private readonly services: Services, private readonly session: Session) {}

  /** Names the leader in a response that refuses for want of it, if there is one that this client can reach. */
  addTo(response: PartitionResponse, topicRef: TopicRef, index: number): void {
    const { errorCode } = response;
    if (errorCode !== ErrorCode.NotLeaderOrFollower && errorCode !== ErrorCode.FencedLeaderEpoch) return;
    const state = this.services.metadata.image.topic(topicRef)?.partitions[index];
    const address = state && reachableAddress(this.services, this.session, state.leader);
    if (!address) return;
    response.currentLeader = { leaderId: state.leader, leaderEpoch: state.leaderEpoch };
    (this.#addresses ??= new Map()).set(state.leader, address);
  }

  /** Where the leaders that were named are. Undefined if none was, which keeps the field off the wire. */
  get nodeEndpoints(): (Address & { nodeId: number })[] | undefined {
    return this.#addresses && Array.from(this.#addresses, ([nodeId, address]) => ({ nodeId, ...address }));
  }
}
