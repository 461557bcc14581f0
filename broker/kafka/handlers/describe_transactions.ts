import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeTransactionsApi } from "../../../protocol/messages/describe_transactions.ts";
import { Status } from "../../coordinators/transactions/records.ts";
import type { TransactionShard } from "../../coordinators/transactions/shard.ts";
import { handler } from "../handler.ts";
import { type Permit } from "../../security/needs.ts";

type Described = ResponseInput<typeof describeTransactionsApi>["transactionStates"][number];

export const describeTransactions = handler(describeTransactionsApi, {
  each: { transactionalId: "Describe", topic: "Describe" },
}, async (request, { transactions }, { permit }) => {
  const described = [...new Set(request.transactionalIds)].map((transactionalId) => {
    const refuse = (errorCode: ErrorCode) => ({ transactionalId, errorCode });
    const denial = permit.errorCode("transactionalId", transactionalId);
    return denial
      ? refuse(denial)
      : transactions.withConfirmedShard(transactionalId, (shard) => describe(shard, transactionalId, permit), refuse);
  });
  return { transactionStates: await Promise.all(described) };
});

function describe(shard: TransactionShard, transactionalId: string, permit: Permit): Described {
  if (transactionalId === "") return { transactionalId, errorCode: ErrorCode.InvalidRequest };
  const state = shard.get(transactionalId);
  if (!state) return { transactionalId, errorCode: ErrorCode.TransactionalIdNotFound };
  return {
    transactionalId,
    errorCode: ErrorCode.None,
    transactionState: Status[state.status],
    transactionTimeoutMs: state.timeoutMs,
    transactionStartTimeMs: state.startedTimestamp,
    producerId: state.producerId,
    producerEpoch: state.producerEpoch,
    topics: state.topics?.filter(({ topic }) => permit.covers("topic", topic)),
  };
}
