/** Whom a quota is for, as Kafka's two quota APIs write it. */
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { MAX_ENTITY_NAME_LENGTH } from "../metadata/quotas.ts";
import type { QuotaEntity } from "../metadata/records.ts";

interface Part {
  readonly entityType: string;
  readonly entityName: string | null;
}

const FIELDS = new Map<string, keyof QuotaEntity>([["user", "user"], ["client-id", "clientId"]]);

export function partsOf(entity: QuotaEntity): Part[] {
  return [...FIELDS].flatMap(([entityType, field]) => {
    const entityName = entity[field];
    return entityName === undefined ? [] : [{ entityType, entityName }];
  });
}

export function entityOf(parts: readonly Part[]): QuotaEntity {
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidRequest, message);
  if (parts.length === 0) throw refuse("A quota needs a user, a client id or both");
  const entity: { user?: string | null; clientId?: string | null } = {};
  for (const { entityType, entityName } of parts) {
    const field = FIELDS.get(entityType);
    if (!field) throw refuse(`Rivulet has quotas for user and client-id, not for ${quote(entityType)}`);
    if (field in entity) throw refuse(`The quota names its ${entityType} twice`);
    if (entityName !== null && (entityName === "" || entityName.length > MAX_ENTITY_NAME_LENGTH)) {
      throw refuse(`A quota's ${entityType} has 1 to ${MAX_ENTITY_NAME_LENGTH} characters`);
    }
    entity[field] = entityName;
  }
  return entity;
}
