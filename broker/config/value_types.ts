/** The types that a setting can have. Each parses text, and its messages complete the phrase "Cannot use x=y: ". */
import * as z from "zod";
import { type Address, messageOf } from "../../host/mod.ts";
import { LONG_MAX } from "../../protocol/schema.ts";

export const INT_MAX = 2 ** 31 - 1;

/** The type as DescribeConfigs reports it. */
export enum ConfigType {
  Unknown = 0,
  Boolean = 1,
  String = 2,
  Int = 3,
  Long = 5,
  Double = 6,
  List = 7,
  Password = 9,
}

export interface ValueType<Value = unknown> {
  readonly code: ConfigType;
  /** What it accepts, in words. */
  readonly accepts: string;
  readonly schema: z.ZodType<Value, string>;
}

function wholeNumber(code: ConfigType, accepts: string, min: number, max: number): ValueType<number> {
  const error = `give ${accepts}`;
  const digits = z.string().regex(/^[+-]?\d+$/, error);
  return { code, accepts, schema: digits.transform(Number).pipe(z.number(error).min(min, error).max(max, error)) };
}

export function int(min: number, max = INT_MAX): ValueType<number> {
  return wholeNumber(ConfigType.Int, `a whole number from ${min} to ${max}`, min, max);
}

export function long(min = -LONG_MAX): ValueType<number> {
  const accepts = `a 64-bit whole number${min > -LONG_MAX ? ` from ${min} up` : ""}`;
  return wholeNumber(ConfigType.Long, accepts, min, LONG_MAX);
}

export const ratio: ValueType<number> = {
  code: ConfigType.Double,
  accepts: "a number from 0 to 1",
  schema: z.string().regex(/^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i, "give a number from 0 to 1").transform(Number)
    .refine((value) => value <= 1, "give a number from 0 to 1"),
};

export const gzipLevel: ValueType<number> = {
  code: ConfigType.Int,
  accepts: "1 to 9, or -1",
  schema: z.string().regex(/^(-1|\+?[1-9])$/, "give 1 to 9, or -1").transform(Number),
};

/** Of the values that Kafka takes, the one that promises nothing. */
export function only<Value>(type: ValueType<Value>, value: Value, problem: string): ValueType<Value> {
  const accepts = `only ${value === LONG_MAX ? "the greatest 64-bit number" : value}`;
  return { code: type.code, accepts, schema: type.schema.refine((given) => given === value, problem) };
}

export const anyText: ValueType<string> = { code: ConfigType.String, accepts: "any text", schema: z.string() };

export const port = int(0, 65535);

export const boolean: ValueType<boolean> = {
  code: ConfigType.Boolean,
  accepts: "true or false",
  schema: z.stringbool({ truthy: ["true"], falsy: ["false"], error: "give true or false" }),
};

/** One of `words`, in any letter case. `unsupported` are the words that only Kafka accepts. */
export function oneOf<const Word extends string>(words: Word[], unsupported: string[] = []): ValueType<Word> {
  const accepts = words.join(", ").replace(/, ([\w-]+)$/, " or $1");
  const schema = z.string().transform((text, context) => {
    const isGiven = (word: string) => word.toLowerCase() === text.toLowerCase();
    const known = unsupported.find(isGiven);
    return words.find(isGiven) ?? fail(context, `${known ? `${known} is not supported yet; ` : ""}give ${accepts}`);
  });
  return { code: ConfigType.String, accepts, schema };
}

export function splitList(text: string): string[] {
  return text.split(",").map((item) => item.trim()).filter((item) => item !== "");
}

export function listOf<Item>(item: ValueType<Item>, { mayBeEmpty = false } = {}): ValueType<readonly Item[]> {
  const items = z.array(item.schema).min(mayBeEmpty ? 0 : 1, `give ${item.accepts}`);
  const schema = z.string().transform(splitList).pipe(items).transform((values) => [...new Set(values)]);
  return { code: ConfigType.List, accepts: `${item.accepts} (a list)`, schema };
}

export const path: ValueType<string> = {
  code: ConfigType.String,
  accepts: "a path",
  schema: z.string()
    .min(1, "give a path")
    .regex(/^[^\p{Cc}\uFFFD]*$/u, "it has an unreadable character; write the path in UTF-8, with forward slashes")
    .refine((text) => !/^["'~]|\$\{/.test(text), "quotes, ~ and ${} are not expanded; give the plain path"),
};

const HOST = /^([\w.-]+|[\da-f:.]*:[\da-f.]*:[\da-f:.]*(%[\w.-]+)?)$/;

/** Empty where none is given, as in Kafka. */
export const host: ValueType<string> = {
  code: ConfigType.String,
  accepts: "a host name or an IP address",
  schema: z.string().toLowerCase().transform(unbracket)
    .refine((text) => text === "" || HOST.test(text), "give a host name or an IP address, without a port"),
};

export const network: ValueType<string> = {
  code: ConfigType.String,
  accepts: "an IP address or a network",
  schema: z.string().refine(
    (text) => z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()]).safeParse(text).success,
    "give an IP address, or a network such as 10.0.0.0/24",
  ).refine((text) => !text.endsWith("/0"), "that is every address, so any client could claim to be another"),
};

export interface AddressCount {
  readonly host: string;
  readonly count: number;
}

export const addressCount: ValueType<AddressCount> = {
  code: ConfigType.String,
  accepts: "address:count",
  schema: z.string().transform((text, context) => {
    const [, address = "", count] = /^(.*):(\d+)$/.exec(text.toLowerCase()) ?? [];
    const host = unbracket(address);
    const isAddress = z.union([z.ipv4(), z.ipv6()]).safeParse(host).success;
    return isAddress
      ? { host, count: Number(count) }
      : fail(context, "give an IP address and a count, as in 10.0.0.7:100");
  }),
};

export interface ListenerUrl {
  readonly name: string;
  /** Empty where the URL has none. */
  readonly host: string;
  readonly port: number;
}

export const listenerUrl: ValueType<ListenerUrl> = {
  code: ConfigType.String,
  accepts: "NAME://host:port",
  schema: z.string().transform((text, context) => {
    const [, name, hostText, portText] = /^([\w-]+):\/\/(.*):(\d+)$/.exec(text) ?? [];
    const parts = { host: host.schema.safeParse(hostText), port: port.schema.safeParse(portText) };
    if (!parts.host.success || !parts.port.success) {
      return fail(context, "give NAME://host:port, such as PLAINTEXT://127.0.0.1:9092, with commas between several");
    }
    return { name: name.toUpperCase(), host: parts.host.data, port: parts.port.data };
  }),
};

export const address: ValueType<Address> = {
  code: ConfigType.String,
  accepts: "host:port",
  schema: z.string().transform((text, context) => {
    const [, hostText, portText] = /^(.+):(\d+)$/.exec(text) ?? [];
    const parts = { host: host.schema.safeParse(hostText), port: int(1, 65535).schema.safeParse(portText) };
    if (parts.host.success && parts.port.success) return { host: parts.host.data, port: parts.port.data };
    return fail(context, "give host:port with nothing before it, and commas between several");
  }),
};

export const clusterName: ValueType<string> = {
  code: ConfigType.String,
  accepts: "a name",
  schema: z.string().regex(/^[\w.-]{1,63}$/, "give 1 to 63 ASCII letters, digits, '.', '_' and '-'"),
};

export const topicName: ValueType<string> = {
  code: ConfigType.String,
  accepts: "a topic's name",
  schema: z.string().regex(/^(?!\.\.?$)[\w.-]{1,249}$/, "give 1 to 249 ASCII letters, digits, '.', '_' and '-'"),
};

export const topicPrefix: ValueType<string> = {
  code: ConfigType.String,
  accepts: "the start of a topic's name",
  schema: z.string().regex(
    /^(?=.{0,200}$)([\w.-]|\{site\})*$/,
    "give up to 200 ASCII letters, digits, '.', '_' and '-', with {site} for the site's name",
  ),
};

/** The parts of a pattern in which a character need not stand for itself, and `{site}`. */
const PATTERN_SYNTAX = /\\\w|\[(?:\\.|[^\]])*\]|\(\?(?:<\w+>|<?[=!]|[a-z-]*:)|\{(?:\d+,?\d*|site)\}/g;

/** A comma inside braces, as in `{1,3}`, does not separate items. */
export const patterns: ValueType<readonly string[]> = {
  code: ConfigType.List,
  accepts: "regular expressions (a list)",
  schema: z.string().transform((text, context) => {
    const items = text.split(/,(?![^{]*\})/).map((item) => item.trim()).filter(Boolean);
    const advice = "give names or regular expressions, such as orders,sensors.*";
    try {
      for (const item of items) new RegExp(item);
    } catch (error) {
      return fail(context, `${messageOf(error)}; ${advice}`);
    }
    // No topic's name has a backslash.
    if (text.includes("\\\\")) return fail(context, "it has a double backslash, which only a properties file needs");
    if (items.length === 0 || /^["']/.test(text)) return fail(context, advice);
    // Such a pattern would match nothing, while the site looked healthy.
    const [stray] = items.flatMap((item) => /[^\w.\\^$*+?()|-]/u.exec(item.replace(PATTERN_SYNTAX, "")) ?? []);
    if (!stray) return items;
    const remedy = stray === "{" ? "write {site} for the site's name" : advice;
    return fail(context, `no topic's name has ${JSON.stringify(stray)}; ${remedy}`);
  }),
};

export const userName: ValueType<string> = {
  code: ConfigType.String,
  accepts: "a name",
  schema: z.string().min(1, "give a name"),
};

export const secret: ValueType<string> = {
  code: ConfigType.Password,
  accepts: "any text",
  schema: z.string().min(1, "give a secret"),
};

export const pem: ValueType<string> = {
  code: ConfigType.Password,
  accepts: "PEM text",
  schema: z.string().regex(
    /-----BEGIN .*-----END /s,
    "give PEM text from BEGIN to END; in a properties file, end each of its lines but the last with a backslash",
  ),
};

/** They are separated by semicolons, since the name in a certificate has commas. */
export const principals: ValueType<readonly string[]> = {
  code: ConfigType.String,
  accepts: "User:name, with semicolons between several",
  schema: z.string().transform((text) => text.split(";").map((item) => item.trim()).filter(Boolean))
    .refine(
      (items) => items.every((item) => /^User:(?!.*,\s*User:)./.test(item)),
      "give User:name, with semicolons between several",
    ),
};

export const authorizer: ValueType<string> = {
  code: ConfigType.String,
  accepts: "one of Kafka's own authorizers",
  schema: z.string().regex(
    /^((org\.apache\.)?kafka\.[a-z.]+\.(Standard|Acl|SimpleAcl)Authorizer)?$/,
    "Rivulet cannot load a class; remove it, and use Kafka's standard ACLs",
  ),
};

export const SECURITY_PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] as const;

export type SecurityProtocol = typeof SECURITY_PROTOCOLS[number];

/** Kept as text, in upper case. */
export const protocolMapping: ValueType<string> = {
  code: ConfigType.String,
  accepts: "NAME:PROTOCOL",
  schema: z.string().toUpperCase().overwrite((text) => text.replace(/\s/g, "")).regex(
    new RegExp(`^[\\w-]+:(${SECURITY_PROTOCOLS.join("|")})$`),
    "give NAME:PROTOCOL, such as INTERNAL:PLAINTEXT, with commas between several",
  ),
};

function unbracket(text: string): string {
  return text.replace(/^\[(.*)\]$/, "$1");
}

function fail(context: z.RefinementCtx, message: string): never {
  context.addIssue(message);
  return z.NEVER;
}
