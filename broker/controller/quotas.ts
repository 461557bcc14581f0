/** The controller's decisions about client quotas. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { AlterQuota } from "../metadata/commands.ts";
import { requireVersion } from "../metadata/image.ts";
import { keyOfEntity, QUOTA_KEYS } from "../metadata/records.ts";
import type { Draft } from "./draft.ts";

const MAX_QUOTAS = 2000;

/** An entity whose last rate goes is removed. */
export function alterQuota(draft: Draft, { entity, set, remove }: AlterQuota): void {
  requireVersion(draft.image, 2, "A quota");
  const { quotas } = draft.image;
  const old = quotas.get(keyOfEntity(entity));
  const merged = { ...old?.rates, ...set };
  const kept = QUOTA_KEYS.filter((key) => merged[key] !== undefined && !remove.includes(key));
  if (!old && kept.length === 0) return;
  if (!old && quotas.size >= MAX_QUOTAS) {
    throw new KafkaError(
      ErrorCode.PolicyViolation,
      `There are ${MAX_QUOTAS} quotas already; remove some, or set a default`,
    );
  }
  draft.add({ kind: "quota", quota: { entity, rates: Object.fromEntries(kept.map((key) => [key, merged[key]])) } });
}
