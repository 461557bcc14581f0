import { ErrorCode, errorFields, quote } from "../../../../protocol/errors.ts";
import type { Dependencies } from "../../runtime/coordinator.ts";
import type { ShardLog } from "../../runtime/shard_log.ts";
import { OFFSETS_TOPIC } from "../../../metadata/topic_names.ts";
import { Access } from "../../../security/access.ts";
import { limitLog } from "../../../../host/log_limiter.ts";
import type { GroupRecord } from "../records.ts";
import { Budget } from "./budget.ts";
import type { ConsumerRules, Steps } from "./consumer_group.ts";
import type { HeartbeatResponse } from "./heartbeat.ts";

const TOO_LARGE = `The topics do not fit one batch; name fewer, or raise message.max.bytes for ${OFFSETS_TOPIC}`;

/** Connects the consumer groups of one shard to its log, and to the broker's settings and topics. */
export class ConsumerDriver {
  readonly rules: ConsumerRules;

  constructor(
    private readonly log: ShardLog<GroupRecord>,
    { config: { settings }, metadata, guard, host }: Dependencies,
  ) {
    const sessionTimeoutMs = settings["group.consumer.session.timeout.ms"];
    this.rules = {
      maxSize: settings["group.consumer.max.size"],
      budget: new Budget(limitLog(host.clock, 20, (message) => host.logger.warn(message))),
      sessionTimeoutMs,
      // However the two are set, a member may miss a heartbeat and stay.
      heartbeatIntervalMs: Math.min(settings["group.consumer.heartbeat.interval.ms"], Math.ceil(sessionTimeoutMs / 3)),
      assignors: settings["group.consumer.assignors"],
      topics: () => metadata.image.topics,
      sightOf({ principal, clientHost }) {
        const access = new Access(guard, principal, clientHost.slice("/".length));
        return (topic) => access.may("Describe", "topic", topic);
      },
      report: (groupId, message) => host.logger.info(`Group ${quote(groupId)} ${message}`),
    };
  }

  /** Takes an event as far as the log lets it. Its records are appended, but not yet committed. */
  perform<Result>(steps: Steps<Result>): Result | { errorCode: ErrorCode; errorMessage?: string } {
    try {
      for (let step = steps.next();; step = steps.next()) {
        if (step.done) return step.value;
        const errorCode = this.log.append(step.value);
        if (errorCode === ErrorCode.MessageTooLarge) return { errorCode, errorMessage: TOO_LARGE };
        if (errorCode) return { errorCode };
      }
    } catch (error) {
      return errorFields(error);
    }
  }

  /** Even a response that takes no write may rest on one in flight, or come from a coordinator that has been replaced. */
  async answerOnceSafe(respond: () => HeartbeatResponse): Promise<HeartbeatResponse> {
    const { log } = this.log.partition;
    const { endOffset } = log;
    const response = respond();
    const hasWritten = log.endOffset > endOffset;
    const errorCode = await this.log.committed() || (!hasWritten && await this.log.confirmLeadership());
    return errorCode ? { errorCode } : response;
  }
}
