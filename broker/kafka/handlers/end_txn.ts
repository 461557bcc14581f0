/** The reply follows the commit of the decision. The markers are written meanwhile, by this coordinator or the next. */
import { endTxnApi } from "../../../protocol/messages/end_txn.ts";
import { successorOf } from "../../coordinators/transactions/transitions.ts";
import { fencingCode } from "../fencing.ts";
import { handler } from "../handler.ts";

export const endTxn = handler(endTxnApi, {
  whole: ({ transactionalId }) => [["Write", "transactionalId", transactionalId]],
}, async (request, { transactions }, { version }) => {
  const { errorCode, state } = await transactions.end(request, {
    isCommit: request.committed,
    bumpsEpoch: version >= 5,
  });
  return { errorCode: fencingCode(errorCode, version, 2), ...state && successorOf(state) };
});
