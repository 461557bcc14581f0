/** What a site file asks for. A section that it leaves out is undefined, and is neither read from the cluster nor pruned. */
import { dirname, resolve } from "node:path";
import { INT_MAX } from "../../broker/config/value_types.ts";
import { StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { readSecret, readSecretFile } from "../environment.ts";
import { isPassword } from "../new_password.ts";
import { aclsIn, type WantedAcl } from "./acl_rules.ts";
import type { Located, Mistakes } from "./mistakes.ts";
import { type Field, type Value, Values } from "./values.ts";
import type { Tree } from "./yaml_tree.ts";

export type WantedConfigs = ReadonlyMap<string, Value>;
type Amount = Located & { readonly amount: number };

export interface WantedTopic extends Located {
  readonly name: string;
  readonly partitions?: Amount;
  readonly replicationFactor?: Amount;
  readonly configs: WantedConfigs;
}

export interface WantedUser extends Located {
  readonly name: string;
  /** Without one, the user must exist, and keeps the one that it has. */
  readonly password?: string;
}

/** One rate of one entity, which is named as in `QuotaRow`. */
export interface WantedQuota extends Located {
  readonly user: string | null;
  readonly clientId: string | null;
  readonly name: string;
  readonly value: number;
}

export interface SiteFile {
  readonly topics?: readonly WantedTopic[];
  readonly configs?: WantedConfigs;
  readonly users?: readonly WantedUser[];
  readonly acls?: readonly WantedAcl[];
  readonly quotas?: readonly WantedQuota[];
}

const SECTIONS = ["topics", "configs", "users", "acls", "quotas"] as const;
/** The last two are for Apache Kafka. */
const RATES = ["producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"] as const;
const MAX_REPLICATION_FACTOR = 2 ** 15 - 1;

/** `path` is the file's own, beside which files of passwords are looked for. */
export async function readSite(root: Tree, path: string, values: Values, mistakes: Mistakes): Promise<SiteFile> {
  // As in a Compose file, keys that start with "x-" only hold anchors.
  const proper = root.kind === "map"
    ? { ...root, entries: root.entries.filter(({ key }) => !key.text.startsWith("x-")) }
    : root;
  const sections = values.fields(proper, "A site file", SECTIONS);
  for (const [name, tree] of Object.entries(sections)) {
    if (tree.kind !== "nothing") continue;
    const none = name === "acls" || name === "quotas" ? "[]" : "{}";
    mistakes.add(tree, `${name} is empty; indent what belongs to it, remove it, or write ${name}: ${none} for none`);
    delete sections[name as keyof typeof sections];
  }
  const soundOf = async <Entry, Item>(entries: readonly Entry[], read: (entry: Entry) => Item[] | Promise<Item[]>) => {
    const items: Item[][] = [];
    for (const entry of entries) items.push(await mistakes.unlessFaulty(() => read(entry)));
    return items.flat();
  };
  const { topics, configs, users, acls, quotas } = sections;
  return {
    topics: topics && values.named(topics, "topics").map((topic) => topicOf(topic, values)),
    configs: configs && configsOf(configs, values),
    users: users &&
      await soundOf(values.named(users, "users"), async (user) => [await userOf(user, path, values, mistakes)]),
    acls: acls && await soundOf(values.items(acls, "acls"), (rule) => aclsIn(rule, values, mistakes)),
    quotas: quotas && await soundOf(values.items(quotas, "quotas"), (quota) => quotasIn(quota, values, mistakes)),
  };
}

function topicOf({ line, name, value }: Field, values: Values): WantedTopic {
  const { partitions, "replication-factor": factor, configs } = values
    .fields(value, "A topic", ["partitions", "replication-factor", "configs"]);
  return {
    line,
    name,
    partitions: partitions && values.whole(partitions, "partitions", INT_MAX),
    replicationFactor: factor && values.whole(factor, "replication-factor", MAX_REPLICATION_FACTOR),
    configs: configs ? configsOf(configs, values) : new Map(),
  };
}

function configsOf(tree: Tree, values: Values): WantedConfigs {
  return new Map(
    values.named(tree, "configs").flatMap(({ line, name, value }) => {
      const text = values.setting(value, name)?.text;
      return text === undefined ? [] : [[name, { line, text }]];
    }),
  );
}

async function userOf(user: Field, path: string, values: Values, mistakes: Mistakes): Promise<WantedUser> {
  const { line, name } = user;
  const { password: variable, "password-file": file } = values
    .fields(user.value, "A user", ["password", "password-file"]);
  const given = variable ?? file;
  if (!given) return { line, name };
  try {
    if (variable && file) throw new StartupError(`User ${quote(name)} has a password-file too; keep one of them`);
    const password = variable
      ? await passwordIn(variable)
      : await passwordAt(values.text(given, "password-file"), path);
    if (password === undefined || isPassword(password)) return { line, name, password };
    throw new StartupError("A password is one line of 1 to 1000 characters");
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    mistakes.add(given, error.message);
    return { line, name };
  }
}

async function passwordIn(tree: Tree): Promise<string> {
  const [, name] = tree.kind === "text" && /^\$\{([A-Za-z_]\w*)\}$/.exec(tree.text.trim()) || [];
  if (!name) throw new StartupError("A password does not belong in the file; write ${VARIABLE}, or use password-file");
  const password = await readSecret(name);
  if (password === undefined) throw new StartupError(`Neither ${name} nor ${name}_FILE is set`);
  return password;
}

async function passwordAt(file: Value | undefined, sitePath: string): Promise<string | undefined> {
  return file && await readSecretFile(resolve(dirname(sitePath), file.text), "password-file");
}

function quotasIn(tree: Tree, values: Values, mistakes: Mistakes): WantedQuota[] {
  const { user, client, ...rates } = values.fields(tree, "A quota", ["user", "client", ...RATES]);
  if (!user && !client) mistakes.add(tree, "A quota needs a user, a client or both");
  if (Object.keys(rates).length === 0) mistakes.add(tree, `A quota needs ${RATES[0]} or ${RATES[1]}`);
  const entity = {
    user: (user && values.text(user, "user")?.text) ?? null,
    clientId: (client && values.text(client, "client")?.text) ?? null,
  };
  return Object.entries(rates).flatMap(([name, rate]) => {
    const value = name.endsWith("byte_rate")
      ? values.whole(rate, name, Number.MAX_SAFE_INTEGER)?.amount
      : fractionIn(values.setting(rate, name), mistakes);
    return value === undefined ? [] : { line: rate.line, ...entity, name, value };
  });
}

function fractionIn(value: Value | undefined, mistakes: Mistakes): number | undefined {
  return value && (/^\d+(\.\d+)?$/.test(value.text) ? Number(value.text) : mistakes.add(value, "Give a number"));
}
