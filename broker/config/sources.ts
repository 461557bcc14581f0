/** Turns flags, variables and a file into one list of assignments, each of which knows where it was written. */
import { StartupError } from "../../host/mod.ts";
import type { PropertiesFile } from "./properties.ts";
import { showAssignment } from "./values.ts";

export interface Flags {
  readonly dataDir?: string;
  readonly host?: string;
  readonly allowAnonymous?: boolean;
  readonly port?: number | string;
  readonly httpPort?: number | string;
  readonly peerPort?: number | string;
  readonly cluster?: string;
  readonly expect?: number | string;
  readonly peers?: string;
  readonly witness?: boolean;
}

export interface Sources {
  readonly file?: PropertiesFile;
  readonly env?: Readonly<Record<string, string>>;
  readonly set?: Readonly<Record<string, string>>;
  readonly flags?: Flags;
}

/** A higher rank beats a lower. */
export enum Rank {
  Default,
  File,
  Variable,
  Set,
  Flag,
}

export interface Assignment {
  /** In lower case. */
  readonly key: string;
  readonly text: string;
  readonly rank: Rank;
  /** The file and line, the variable or the flag. */
  readonly origin: string;
}

const VARIABLE_PREFIX = "RIVULET_";
/**
 * What Kubernetes tells every pod about a Service named `rivulet`, or `rivulet-http` and the like, as NAME=value. Its
 * `RIVULET_PORT` differs from our own only by the value.
 */
const SERVICE_LINK =
  /^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=\d+$|PORT=(tcp|udp|sctp):\/\/|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)/;

const FLAG_KEYS: Record<keyof Flags, string> = {
  dataDir: "data.dir",
  host: "host",
  allowAnonymous: "allow.anonymous",
  port: "port",
  httpPort: "http.port",
  peerPort: "peer.port",
  cluster: "cluster",
  expect: "expect",
  peers: "peers",
  witness: "witness",
};

/** Weakest first, and a file's in the order of its lines. */
export function assignmentsIn({ file, env = {}, set = {}, flags = {} }: Sources): Assignment[] {
  const assignments: Assignment[] = [];
  const add = (rank: Rank, origin: string, key: string, text: string) =>
    assignments.push({ rank, origin, key: key.toLowerCase(), text: text.trim() });

  for (const { key, text, line } of file?.entries ?? []) add(Rank.File, `${file!.name}:${line}`, key, text);
  for (const [name, text] of Object.entries(env)) {
    if (!name.startsWith(VARIABLE_PREFIX) || text === "" || SERVICE_LINK.test(`${name}=${text}`)) continue;
    add(Rank.Variable, name, name.slice(VARIABLE_PREFIX.length).replaceAll("_", "."), text);
  }
  for (const [key, text] of Object.entries(set)) add(Rank.Set, "--set", key, text);
  for (const [flag, key] of Object.entries(FLAG_KEYS)) {
    const value = flags[flag as keyof Flags];
    if (value !== undefined) add(Rank.Flag, `--${key.replaceAll(".", "-")}`, key, String(value));
  }
  return assignments;
}

export function variableFor(key: string): string {
  return VARIABLE_PREFIX + key.toUpperCase().replaceAll(".", "_");
}

/** Shows the value, so it is only for keys that are known not to hold a secret. */
export function refusal({ origin, key, text }: Assignment, problem: string): StartupError {
  return new StartupError(`${origin}: Cannot use ${showAssignment(key, text)}: ${problem}`);
}
