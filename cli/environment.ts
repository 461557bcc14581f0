import { SETTINGS } from "../broker/config/settings.ts";
import { variableFor } from "../broker/config/sources.ts";
import { messageOf, StartupError } from "../host/mod.ts";

/** A variable, or the file that the same name with `_FILE` points to, which is how service managers hand secrets over. */
export async function readSecret(name: string): Promise<string | undefined> {
  const [value, path] = [Deno.env.get(name), Deno.env.get(`${name}_FILE`)];
  if (!path) return value || undefined;
  if (value) throw new StartupError(`${name}_FILE: ${name} is set as well; keep one of them`);
  const text = await Deno.readTextFile(path).catch((error) => {
    throw new StartupError(`${name}_FILE: Cannot read the secret: ${messageOf(error)}`);
  });
  // An empty variable counts as unset, which here could leave a broker open.
  if (text.trim() === "") throw new StartupError(`${name}_FILE: ${path} is empty; write the secret into it`);
  return text.trim();
}

/** The variables that configure a broker, with its secrets read. */
export async function readEnvironment(): Promise<Record<string, string>> {
  const { RIVULET_PASSWORD: _, RIVULET_PASSWORD_FILE: __, ...env } = Deno.env.toObject();
  for (const name of SETTINGS.filter(({ isSecret }) => isSecret).map(({ name }) => variableFor(name))) {
    env[name] = await readSecret(name) ?? "";
    delete env[`${name}_FILE`];
  }
  return env;
}
