/** Reads and changes the quotas of users and client ids. */
import { StartupError } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { alterClientQuotasApi } from "../../protocol/messages/alter_client_quotas.ts";
import { describeClientQuotasApi, Match } from "../../protocol/messages/describe_client_quotas.ts";
import { whole } from "../values.ts";
import type { Change, Outcome } from "./resources.ts";

/** A name of null is the default, and one that is left out stands for all. */
export type Entity = readonly { readonly entityType: "user" | "client-id"; readonly entityName?: string | null }[];

/** The default user or client in a `QuotaRow`, as Kafka's tools show it. */
export const DEFAULT_ENTITY = "<default>";

export interface QuotaRow {
  readonly user: string | null;
  readonly clientId: string | null;
  readonly name: string;
  readonly value: number;
}

export function labelOfEntity(entity: Entity): string {
  return entity.map(({ entityType, entityName }) => {
    const noun = entityType === "user" ? "user" : "client";
    return entityName === undefined
      ? `any ${noun}`
      : entityName === null
      ? `the default ${noun}`
      : `${noun} ${entityName}`;
  }).join(" with ");
}

/** Unless `strict`, a user's quotas include those for it with a client id, and the other way round. */
export async function describeQuotas(client: Client, entity: Entity, { strict = false } = {}): Promise<QuotaRow[]> {
  const components = entity.map(({ entityType, entityName }) => ({
    entityType,
    matchType: entityName === undefined ? Match.Any : entityName === null ? Match.Default : Match.Exact,
    match: entityName ?? null,
  }));
  const { entries } = accepted(await (await client.any()).call(describeClientQuotasApi, { components, strict }));
  return (entries ?? []).flatMap(({ entity, values }) => {
    const nameOf = (type: string) => {
      const part = entity.find(({ entityType }) => entityType === type);
      return part ? part.entityName ?? DEFAULT_ENTITY : null;
    };
    return values.map(({ key, value }) => ({ user: nameOf("user"), clientId: nameOf("client-id"), name: key, value }));
  });
}

export async function alterQuotas(client: Client, given: Entity, changes: readonly Change[]): Promise<Outcome[]> {
  const entity = given.map(({ entityType, entityName }) => {
    if (entityName !== undefined) return { entityType, entityName };
    throw new StartupError("Follow each --entity-type with --entity-name or --entity-default");
  });
  const ops = changes.map(([key, text]) => ({
    key,
    value: text === null ? 0 : whole(key, 1, Number.MAX_SAFE_INTEGER)(text),
    remove: text === null,
  }));
  const before = await describeQuotas(client, given, { strict: true });
  const request = { entries: [{ entity, ops }], validateOnly: false };
  accepted((await (await client.any()).call(alterClientQuotasApi, request)).entries[0]);
  return ops.map(({ key, remove }) => ({
    name: key,
    change: !remove ? "set" : before.some(({ name }) => name === key) ? "reset" : "none",
  }));
}
