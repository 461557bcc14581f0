import { errorFields } from "../../../protocol/errors.ts";
import { addOffsetsToTxnApi } from "../../../protocol/messages/add_offsets_to_txn.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import { fencingCode } from "../fencing.ts";
import { handler } from "../handler.ts";

export const addOffsetsToTxn = handler(addOffsetsToTxnApi, {
  whole: ({ transactionalId, groupId }) => [["Write", "transactionalId", transactionalId], ["Read", "group", groupId]],
}, async (request, { groups, transactions }, { version }) => {
  const { errorCode } = await groups.ensureTopic().then(
    () => transactions.add(request, [{ topic: OFFSETS_TOPIC, partition: groups.indexOf(request.groupId) }]),
    errorFields,
  );
  return { errorCode: fencingCode(errorCode, version, 2) };
});
