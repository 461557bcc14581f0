/** Makes quotas match the file. */
import type { Outcome } from "../../protocol/client/refusals.ts";
import { alterClientQuotasApi } from "../../protocol/messages/alter_client_quotas.ts";
import { DEFAULT_ENTITY, labelOfEntity, type QuotaRow } from "../configs/quotas.ts";
import { describeClientQuotas } from "./description.ts";
import { WHOLE_FILE } from "./mistakes.ts";
import { type Change, type Plan, type Planning, refusedOf, stepFor } from "./plan.ts";
import type { WantedQuota } from "./site_file.ts";
import { givenTwice } from "./yaml_tree.ts";

export async function planQuotas(
  { client, mistakes, prunes }: Planning,
  quotas: readonly WantedQuota[],
): Promise<Plan> {
  const keyOf = ({ user, clientId, name }: QuotaRow) => JSON.stringify([user, clientId, name]);
  const present = new Map((await describeClientQuotas(client)).map((row) => [keyOf(row), row]));
  const wanted = new Map<string, WantedQuota>();
  for (const quota of quotas) {
    const first = wanted.getOrInsert(keyOf(quota), quota);
    if (first !== quota) mistakes.add(quota, givenTwice(quota.name, first));
  }
  // A request may name an entity only once, so each rate has its own.
  const alter = (how: { remove?: boolean; validateOnly?: boolean }) => (some: readonly QuotaRow[]) =>
    Promise.all(some.map(async (row): Promise<Outcome> => {
      const { remove = false, validateOnly = false } = how;
      const entries = [{ entity: entityOf(row), ops: [{ key: row.name, value: row.value, remove }] }];
      return (await (await client.any()).call(alterClientQuotasApi, { entries, validateOnly })).entries[0];
    }));
  const differing = [...wanted.values()].filter((quota) => present.get(keyOf(quota))?.value !== quota.value);
  for (const { item, outcome } of await refusedOf(differing, alter({ validateOnly: true }))) {
    mistakes.addIfRefused(item, outcome);
  }
  const update = (row: QuotaRow) => {
    const old = present.get(keyOf(row));
    return old ? changeOf(row, "change", `${row.value}, was ${old.value}`) : changeOf(row, "add", `${row.value}`);
  };
  const surplus = [...present.values()].filter((row) => !wanted.has(keyOf(row)));
  for (const { outcome } of await refusedOf(prunes ? surplus : [], alter({ remove: true, validateOnly: true }))) {
    mistakes.addIfRefused(WHOLE_FILE, outcome);
  }
  return {
    updates: [stepFor(differing, update, alter({}))],
    removals: [stepFor(surplus, (row) => changeOf(row, "remove", `was ${row.value}`), alter({ remove: true }))],
  };
}

function entityOf({ user, clientId }: QuotaRow) {
  return ([["user", user], ["client-id", clientId]] as const).flatMap(([entityType, name]) =>
    name === null ? [] : { entityType, entityName: name === DEFAULT_ENTITY ? null : name }
  );
}

function changeOf(row: QuotaRow, action: Change["action"], detail: string): Change {
  return { action, kind: "quota", name: `${row.name} of ${labelOfEntity(entityOf(row))}`, detail };
}
