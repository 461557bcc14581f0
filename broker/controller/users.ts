/** The controller's decisions about users and what they may do. */
import type { Acl } from "../../protocol/acl.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { randomId } from "../../storage/data_directory.ts";
import { type AclFilter, matches } from "../metadata/acl_filter.ts";
import type { AlterUser, SetAdmin } from "../metadata/commands.ts";
import type { Draft } from "./draft.ts";
import { ADMIN, keyOfAcl, type Verifiers } from "../metadata/records.ts";

const MAX_USERS = 10_000;
const MAX_ACLS = 20_000;

/** A user whose last verifier goes is removed. */
export function alterUser(draft: Draft, { name, set, remove }: AlterUser): void {
  const { users, hasAdmin } = draft.image;
  const old = users.get(name);
  const missing = remove.find((mechanism) => !old?.verifiers[mechanism]);
  if (missing) throw new KafkaError(ErrorCode.ResourceNotFound, `User ${quote(name)} has no password for ${missing}`);
  if (!old && users.size >= MAX_USERS) {
    throw new KafkaError(ErrorCode.PolicyViolation, `There are ${MAX_USERS} users already; remove some`);
  }
  const verifiers = Object.entries({ ...old?.verifiers, ...set }).filter(([key]) =>
    !remove.some((gone) => gone === key)
  );
  if (verifiers.length > 0) return setUser(draft, name, old?.id, Object.fromEntries(verifiers));
  if (name === ADMIN && hasAdmin) {
    throw new KafkaError(ErrorCode.PolicyViolation, `User ${ADMIN} cannot be removed; give it a new password instead`);
  }
  draft.add({ kind: "userRemoved", name });
  draft.notes.push(`User ${quote(name)} is removed`);
}

/** It is a new user each time: a reset ends its connections, and an `admin` from before authentication is not trusted. */
export function setAdmin(draft: Draft, { verifiers, isReset }: SetAdmin): void {
  if (draft.image.hasAdmin && !isReset) return;
  setUser(draft, ADMIN, undefined, verifiers);
  draft.add({ kind: "admin" });
}

export function createAcls(draft: Draft, acls: readonly Acl[]): void {
  const known = new Set(draft.image.acls.map(keyOfAcl));
  const added = acls.filter((acl) => known.size < known.add(keyOfAcl(acl)).size);
  if (known.size > MAX_ACLS) {
    throw new KafkaError(ErrorCode.PolicyViolation, `There may be ${MAX_ACLS} ACLs; remove some`);
  }
  if (added.length > 0) draft.add({ kind: "acls", added, removed: [] });
}

export function deleteAcls(draft: Draft, filters: readonly AclFilter[]): void {
  const removed = draft.image.acls.filter((acl) => filters.some((filter) => matches(filter, acl)));
  if (removed.length > 0) draft.add({ kind: "acls", added: [], removed });
}

function setUser(draft: Draft, name: string, id: string | undefined, verifiers: Verifiers): void {
  draft.add({ kind: "user", user: { name, id: id ?? randomId(draft.circumstances), verifiers } });
  draft.notes.push(`User ${quote(name)} has a new password`);
}
