import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { formatUuid } from "../../../protocol/schema.ts";
import type { Dependencies } from "../runtime/coordinator.ts";
import { PendingReplies } from "../runtime/pending_replies.ts";
import type { ShardLog } from "../runtime/shard_log.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import type { ClassicGroup, GroupRules } from "./classic_group.ts";
import { joinRefusal, type JoinResponse, type StoreEffect, syncRefusal, type SyncResponse } from "./events.ts";
import type { GroupRecord } from "./records.ts";

/** Connects the classic groups of one shard to its log, and to the requests that wait for them. */
export class ClassicDriver {
  readonly rules: GroupRules;
  readonly joins = new PendingReplies<JoinResponse>();
  readonly syncs = new PendingReplies<SyncResponse>();

  constructor(private readonly log: ShardLog<GroupRecord>, private readonly services: Dependencies) {
    const { host, config: { settings } } = services;
    this.rules = {
      maxSize: settings["group.max.size"],
      initialDelayMs: settings["group.initial.rebalance.delay.ms"],
      uniqueSuffix: () => formatUuid(host.random.bytes(16)),
    };
  }

  /** Performs the effects of the group's last event. The end of a write is another event, which `afterEvent` follows. */
  perform(groupId: string, group: ClassicGroup, afterEvent: () => void): void {
    for (const effect of group.takeEffects()) {
      if (effect.kind === "answerJoin") this.joins.answer(effect.ticket, effect.response);
      else if (effect.kind === "answerSync") this.syncs.answer(effect.ticket, effect.response);
      else if (effect.kind === "store") this.#store(groupId, effect, afterEvent);
      else this.services.host.logger.info(`Group ${quote(groupId)} ${effect.message}`);
    }
  }

  close(): void {
    this.joins.answerAll(joinRefusal(ErrorCode.NotCoordinator, ""));
    this.syncs.answerAll(syncRefusal(ErrorCode.NotCoordinator));
  }

  async #store(groupId: string, { group, onAppended, onStored }: StoreEffect, afterEvent: () => void): Promise<void> {
    const { clock, logger } = this.services.host;
    const value = { ...group, currentStateTimestamp: clock.wallMs() };
    let refusal = this.log.append([{ kind: "group", key: { group: groupId }, value }]);
    if (!refusal) onAppended();
    if (refusal === ErrorCode.MessageTooLarge) {
      logger.error(
        `Cannot store group ${quote(groupId)}: it is too large; raise max.message.bytes of ${OFFSETS_TOPIC}`,
      );
      refusal = ErrorCode.UnknownServerError;
    }
    onStored(await (refusal || this.log.committed()), clock.monotonicMs());
    afterEvent();
  }
}
