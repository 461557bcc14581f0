import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { offsetForLeaderEpochApi } from "../../../protocol/messages/offset_for_leader_epoch.ts";
import { handler } from "../handler.ts";

export const offsetForLeaderEpoch = handler(
  offsetForLeaderEpochApi,
  { each: { topic: "Describe" } },
  (request, { replicas }, { permit }) => ({
    topics: request.topics.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map(({ partition, currentLeaderEpoch, leaderEpoch }) => {
        try {
          permit.require("topic", topic);
          const led = replicas.leader({ name: topic }, partition, currentLeaderEpoch);
          replicas.clientsAhead.note(led, leaderEpoch);
          const { epoch, endOffset } = led.endOfEpoch(leaderEpoch);
          return { partition, errorCode: ErrorCode.None, leaderEpoch: epoch, endOffset };
        } catch (error) {
          return { partition, errorCode: errorFields(error).errorCode };
        }
      }),
    })),
  }),
);
