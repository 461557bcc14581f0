import type { RequestOf } from "../../../protocol/api.ts";
import { ErrorCode, KafkaError, quote } from "../../../protocol/errors.ts";
import { alterClientQuotasApi } from "../../../protocol/messages/alter_client_quotas.ts";
import type { AlterQuota } from "../../metadata/commands.ts";
import { requireVersion } from "../../metadata/image.ts";
import { QUOTA_KEYS, type QuotaKey } from "../../metadata/records.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";
import { entityOf } from "../quota_entities.ts";

type Entry = RequestOf<typeof alterClientQuotasApi>["entries"][number];

export const alterClientQuotas = handler(
  alterClientQuotasApi,
  { each: { cluster: "AlterConfigs" } },
  async ({ entries, validateOnly }, { metadata }, { permit }) => {
    const keyOf = ({ entity }: Entry) => entity.map((part) => JSON.stringify(part)).sort().join();
    const outcomes = await forEachItem(entries, keyOf, (entry) => {
      permit.require("cluster");
      const command = toCommand(entry);
      // A controller of an older release would not know the command.
      requireVersion(metadata.image, 2, "A quota");
      return validateOnly ? metadata.validate(command) : metadata.submit(command);
    });
    return { entries: outcomes.map(({ item: { entity }, error }) => ({ entity, ...error })) };
  },
);

function toCommand({ entity, ops }: Entry): AlterQuota {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidRequest, message);
  const set: Partial<Record<QuotaKey, number>> = {};
  const remove: QuotaKey[] = [];
  const command = { kind: "alterQuota", entity: entityOf(entity), set, remove } as const;
  for (const op of ops) {
    const key = QUOTA_KEYS.find((key) => key === op.key);
    if (!key) throw refuse(`Rivulet has the quotas ${QUOTA_KEYS.join(" and ")}, not ${quote(op.key)}`);
    if (key in set || remove.includes(key)) throw refuse(`The request names ${key} more than once`);
    if (op.remove) remove.push(key);
    else if (Number.isInteger(op.value) && op.value > 0 && op.value <= 2 ** 63) set[key] = op.value;
    else throw refuse(`Cannot use ${key}=${op.value}; give a whole number of bytes a second, from 1 up`);
  }
  return command;
}
