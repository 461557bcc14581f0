/** How the commands for a stopped node find and open its data directory. */
import { resolve } from "node:path";
import { loadConfig } from "../broker/config/mod.ts";
import { denoHost } from "../host/deno/mod.ts";
import { messageOf, StartupError } from "../host/mod.ts";
import { DataDirectory } from "../storage/data_directory.ts";
import { stderrLogger } from "./logging.ts";
import { readProperties } from "./properties_file.ts";

export interface DirectoryOptions {
  readonly dataDir?: string;
  readonly yes?: boolean;
}

const NAMES_DIRECTORY = /^(RIVULET_)?(data|log)[._]dirs?$/i;

/** Holds the directory's lock throughout, so that no broker starts while the operator makes up their mind. */
export async function withDirectory(
  propertiesPath: string | undefined,
  options: DirectoryOptions,
  purpose: "recover" | "erase",
  work: (directory: DataDirectory) => Promise<void>,
): Promise<void> {
  const path = resolve(await dataDirOf(propertiesPath, options));
  using directory = await DataDirectory.open(denoHost(stderrLogger("error")), path, purpose);
  try {
    await work(directory);
  } catch (cause) {
    if (cause instanceof StartupError) throw cause;
    throw new StartupError(`Cannot ${purpose} ${path}: ${messageOf(cause)}; mend that and run this again`, { cause });
  }
}

/** Files are private to whoever writes them, so the broker could not read what root had left. */
export async function refuseOtherUser({ path }: DataDirectory): Promise<void> {
  const { uid } = await Deno.stat(`${path}/lock`);
  if (uid === Deno.uid()) return;
  throw new StartupError(
    `Cannot change ${path}: its files belong to user ${uid}; run this with sudo -u '#${uid}'`,
  );
}

/** As `serve` chooses it. Other settings are left out: a cluster's file is refused without its flags and its secret. */
async function dataDirOf(propertiesPath: string | undefined, { dataDir }: DirectoryOptions): Promise<string> {
  const whole = propertiesPath === undefined ? undefined : await readProperties(propertiesPath);
  const file = whole && { ...whole, entries: whole.entries.filter(({ key }) => NAMES_DIRECTORY.test(key)) };
  const env = Object.fromEntries(Object.entries(Deno.env.toObject()).filter(([name]) => NAMES_DIRECTORY.test(name)));
  return loadConfig({ file, env, flags: { dataDir } }).config.dataDir;
}
