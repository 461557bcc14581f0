/** Finds the mistakes that would otherwise end a run only after most of its hour. */
import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

const PROGRAMS: Record<string, string> = {
  java: "a JDK, 17 or later",
  mvn: "Maven",
  go: "Go",
  cc: "a C compiler",
  wrk: "wrk",
  kcat: "kcat",
  curl: "curl",
  openssl: "OpenSSL",
  findmnt: "util-linux",
};

interface Plan {
  /** Named scenarios need only some of the programs, and are left to find out which. */
  isFullRun: boolean;
  executable?: string;
  /** The files to write, where they were asked for. */
  outputs: (string | undefined)[];
}

/** A line for each reason not to start. */
export function obstaclesTo({ isFullRun, executable, outputs }: Plan): string[] {
  const obstacles = isFullRun ? Object.keys(PROGRAMS).filter((name) => !isOnPath(name)).map(notOnPath) : [];
  if (executable && !existsSync(executable)) obstacles.push(`Cannot measure ${executable}: there is no such file`);
  for (const file of outputs) {
    if (file && !existsSync(dirname(file))) {
      obstacles.push(`Cannot write ${file}: there is no directory ${dirname(file)}`);
    }
  }
  return obstacles;
}

/** What to tell the user, if `error` came of running a program that is not installed. */
export function explainMissingProgram(error: unknown): string | undefined {
  if (!(error instanceof Deno.errors.NotFound)) return undefined;
  const name = Object.keys(PROGRAMS).find((name) => error.message.includes(`'${name}'`));
  return name && notOnPath(name);
}

function isOnPath(name: string): boolean {
  return (Deno.env.get("PATH") ?? "").split(delimiter).some((directory) => existsSync(join(directory, name)));
}

function notOnPath(name: string): string {
  return `Cannot run ${name}: it is not on PATH; install ${PROGRAMS[name]}, or name scenarios that do without it`;
}
