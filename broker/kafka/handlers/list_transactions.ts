import { errorFields } from "../../../protocol/errors.ts";
import { listTransactionsApi } from "../../../protocol/messages/list_transactions.ts";
import { compilePattern } from "../../base/patterns.ts";
import { Status } from "../../coordinators/transactions/records.ts";
import { handler } from "../handler.ts";

/**
 * Dead and PrepareEpochFence are valid in a filter because Kafka has them, but no transaction is ever reported in them.
 */
const KNOWN_STATES: readonly unknown[] = [...Object.values(Status), "Dead", "PrepareEpochFence"];

export const listTransactions = handler(
  listTransactionsApi,
  { each: { transactionalId: "Describe" } },
  async (request, { transactions, host }, { permit }) => {
    const { stateFilters, durationFilter, transactionalIdPattern: pattern } = request;
    const matches = pattern ? await compilePattern(pattern).catch(errorFields) : () => true;
    if (typeof matches !== "function") return matches;
    const { errorCode, items } = await transactions.gather((shard) => shard.all());
    const [states, producerIds] = [new Set(stateFilters), new Set(request.producerIdFilters)];
    const wanted = items.filter(({ transactionalId, state }) =>
      (states.size === 0 || states.has(Status[state.status])) &&
      (producerIds.size === 0 || producerIds.has(state.producerId)) &&
      (durationFilter < 0 || host.clock.wallMs() - state.startedTimestamp > durationFilter) &&
      permit.covers("transactionalId", transactionalId) && matches(transactionalId)
    );
    return errorCode ? { errorCode } : {
      errorCode,
      unknownStateFilters: [...states].filter((name) => !KNOWN_STATES.includes(name)),
      transactionStates: wanted.map(({ transactionalId, state: { producerId, status } }) => ({
        transactionalId,
        producerId,
        transactionState: Status[status],
      })),
    };
  },
);
