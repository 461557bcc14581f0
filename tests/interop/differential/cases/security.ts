import {
  ANY,
  MATCHING_PATTERNS,
  OPERATIONS,
  PATTERN_TYPES,
  PERMISSIONS,
  RESOURCE_TYPES,
} from "../../../../protocol/acl.ts";
import { utf8 } from "../../../support/records.ts";
import { tryLogIn } from "../../../support/sasl.ts";
import { ADMIN_PASSWORD } from "../pair.ts";
import { own } from "../props.ts";

export async function SaslHandshake(t) {
  const fresh = () => ({ line: t.connect({ demandsLogin: true }) });
  for (const mechanism of ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]) await t.good(mechanism, { mechanism }, fresh());
  await t.odd("an unknown mechanism", { mechanism: "GSSAPI" }, fresh());
  await t.odd("where no login is needed", { mechanism: "PLAIN" }, { line: t.connect() });
  await t.odd("left out", { topics: [] }, { ...fresh(), api: "Metadata" });
  const { line } = fresh();
  t.note("a whole login", await tryLogIn(await line.client(), "admin", ADMIN_PASSWORD, { version: t.version }) ?? "in");
  await t.odd("after a login", { mechanism: "PLAIN" }, { line });
}

export async function SaslAuthenticate(t) {
  const shaken = async (mechanism = "PLAIN") => {
    const line = t.connect({ demandsLogin: true });
    await t.must("SaslHandshake", { mechanism }, 1, line);
    return { line };
  };
  const token = (text) => ({ authBytes: utf8(text) });
  const right = token(`\0admin\0${ADMIN_PASSWORD}`);
  const [admitted, refused] = [await shaken(), await shaken()];
  await t.good("the right password", right, admitted);
  await t.odd("after a login", right, admitted);
  await t.odd("a wrong password", token("\0admin\0wrong"), refused);
  await t.odd("a second try", right, refused);
  await t.odd("as another user", token(`other\0admin\0${ADMIN_PASSWORD}`), await shaken());
  await t.odd("a malformed token", token("admin"), await shaken());
  await t.odd("a malformed SCRAM token", token("admin"), await shaken("SCRAM-SHA-256"));
  const view = ({ errorCode }) => ({ errorCode });
  await t.odd("an unknown SCRAM user", token("n,,n=nobody,r=nonce"), { ...await shaken("SCRAM-SHA-256"), view });
  await t.odd("without a handshake", right, { line: t.connect({ demandsLogin: true }) });
  await t.odd("where no login is needed", right, { line: t.connect() });
}

function acl(t, rest = {}) {
  return {
    resourceType: RESOURCE_TYPES.topic,
    resourceName: t.name("topic"),
    principal: `User:${t.name("user")}`,
    host: "*",
    operation: OPERATIONS.Read,
    permissionType: PERMISSIONS.allow,
    ...rest,
  };
}

/** Matches this story's entries alone. */
function filter(t, rest = {}) {
  const anything = { resourceTypeFilter: ANY, patternTypeFilter: ANY, operation: ANY, permissionType: ANY };
  return { ...anything, resourceNameFilter: null, hostFilter: null, principalFilter: acl(t).principal, ...rest };
}

function threeAcls(t) {
  const prefixed = { resourceName: t.name("to"), resourcePatternType: PATTERN_TYPES.prefixed };
  const group = { resourceType: RESOURCE_TYPES.group, resourceName: t.name("group"), permissionType: PERMISSIONS.deny };
  return t.must("CreateAcls", { creations: [acl(t), acl(t, prefixed), acl(t, group)] });
}

export async function CreateAcls(t) {
  const create = (rest?) => ({ creations: [acl(t, rest)] });
  await t.good("an entry", create());
  await t.good("again", create());
  await t.good("a prefix", create({ resourceName: t.name("to"), resourcePatternType: PATTERN_TYPES.prefixed }));
  await t.effect("the result", "DescribeAcls", filter(t));
  await t.odd("no entries", { creations: [] });
  await t.odd("no name", create({ resourceName: "" }));
  await t.odd("a wrong cluster name", create({ resourceType: RESOURCE_TYPES.cluster }));
  await t.odd("a principal without a type", create({ principal: "user" }));
  await t.odd("any resource type", create({ resourceType: ANY }));
  await t.odd("any operation", create({ operation: ANY }));
  await t.odd("an unknown operation", create({ operation: 99 }));
  await t.odd("a host name", create({ host: "till" }));
}

export async function DescribeAcls(t) {
  await threeAcls(t);
  const named = { resourceNameFilter: t.name("topic") };
  await t.good("a user's", filter(t));
  await t.good("by name", filter(t, named));
  await t.good("all that cover a name", filter(t, { ...named, patternTypeFilter: MATCHING_PATTERNS }));
  await t.good("denials", filter(t, { permissionType: PERMISSIONS.deny }));
  await t.good("none", filter(t, { hostFilter: "127.0.0.1" }));
  await t.odd("an unknown operation", filter(t, { operation: 99 }));
}

export async function DeleteAcls(t) {
  await threeAcls(t);
  const named = filter(t, { resourceNameFilter: t.name("topic") });
  await t.good("by name", { filters: [named] });
  await t.good("again", { filters: [named] });
  await t.odd("an unknown operation", { filters: [filter(t, { operation: 99 })] });
  await t.odd("no filters", { filters: [] });
  await t.good("by two filters that overlap", {
    filters: [filter(t, { permissionType: PERMISSIONS.deny }), filter(t)],
  });
  await t.effect("the result", "DescribeAcls", filter(t));
}

function credential(t, rest = {}) {
  return {
    name: t.name("user"),
    mechanism: 1,
    iterations: 4096,
    salt: utf8("salt"),
    saltedPassword: new Uint8Array(32).fill(1),
    ...rest,
  };
}

const SHA_512 = { mechanism: 2, iterations: 8192, saltedPassword: new Uint8Array(64).fill(1) };

export async function AlterUserScramCredentials(t) {
  const set = (rest?) => ({ upsertions: [credential(t, rest)] });
  await t.good("a password", set());
  await t.good("another mechanism", set(SHA_512));
  await t.good("deleting", { deletions: [credential(t)] });
  await t.effect("the result", "DescribeUserScramCredentials", { users: [credential(t)] });
  await t.odd("deleting again", { deletions: [credential(t)] });
  await t.odd("no name", set({ name: "" }));
  await t.odd("an unknown mechanism", set({ mechanism: 9 }));
  await t.odd("few iterations", set({ iterations: 10 }));
  await t.odd("many iterations", set({ iterations: 100_000 }));
  await t.odd("a password twice", { upsertions: [credential(t), credential(t)] });
  await t.odd("setting and deleting", { ...set(SHA_512), deletions: [credential(t, SHA_512)] });
  await t.odd("both mechanisms at once", { upsertions: [credential(t), credential(t, SHA_512)] });
  await t.odd("a short password hash", set({ saltedPassword: utf8("short") }));
  await t.odd("a colon in the name", set({ name: t.name("a:b") }));
}

export async function DescribeUserScramCredentials(t) {
  for (const rest of [{}, SHA_512]) await t.must("AlterUserScramCredentials", { upsertions: [credential(t, rest)] });
  const user = { name: t.name("user") };
  await t.good("a user", { users: [user] });
  await t.good("all", { users: null }, { view: own(t, "results", "user") });
  await t.good("an empty list", { users: [] }, { view: own(t, "results", "user") });
  await t.odd("an unknown user", { users: [{ name: t.name("missing") }] });
  await t.odd("a user twice", { users: [user, user] });
}

export async function DescribeClientQuotas(t) {
  const ask = (...components) => ({
    components: components.map((rest) => ({ entityType: "user", match: "till", ...rest })),
  });
  await t.good("all", ask());
  await t.good("a user", ask({}));
  await t.good("the default", ask({ matchType: 1, match: null }));
  await t.odd("an unknown entity type", ask({ entityType: "planet" }));
  await t.odd("an unknown match type", ask({ matchType: 9 }));
}

export async function AlterClientQuotas(t) {
  const ask = (op, entityType = "client-id") => ({
    entries: [{
      entity: [{ entityType, entityName: "chatty" }],
      ops: [{ key: "producer_byte_rate", value: 1000, remove: false, ...op }],
    }],
    validateOnly: true,
  });
  await t.good("a rate", ask({}));
  await t.good("a removal", ask({ remove: true }));
  await t.odd("an unknown key", ask({ key: "speed" }));
  await t.odd("a negative rate", ask({ value: -1 }));
  await t.odd("a fraction", ask({ value: 1.5 }));
  await t.odd("an unknown entity type", ask({}, "planet"));
}
