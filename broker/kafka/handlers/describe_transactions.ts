import type { ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeTransactionsApi } from "../../../protocol/messages/describe_transactions.ts";
import { Status } from "../../transactions/records.ts";
import type { TransactionShard } from "../../transactions/shard.ts";
import { handler } from "../handler.ts";

type Described = ResponseInput<typeof describeTransactionsApi>["transactionStates"][number];

export const describeTransactions = handler(describeTransactionsApi, async (request, { transactions }) => {
  const described = [...new Set(request.transactionalIds)].map((transactionalId) =>
    transactions.withShard(
      transactionalId,
      (shard) => describe(shard, transactionalId),
      (errorCode) => ({ transactionalId, errorCode }),
    )
  );
  return { transactionStates: await Promise.all(described) };
});

function describe(shard: TransactionShard, transactionalId: string): Described {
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
    topics: state.topics ?? [],
  };
}
