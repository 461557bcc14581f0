import { SETTINGS } from "../broker/config/settings.ts";
import { variableFor } from "../broker/config/sources.ts";
import { messageOf, StartupError } from "../host/mod.ts";

/** A variable, or the file that the same name with `_FILE` points to, which is how service managers hand secrets over. */
export async function readSecret(name: string): Promise<string | undefined> {
  const [value, path] = [Deno.env.get(name)?.trim(), Deno.env.get(`${name}_FILE`)];
  if (!path) return value || undefined;
  if (value) throw new StartupError(`${name}_FILE: ${name} is set as well; keep one of them`);
  return await readSecretFile(path, `${name}_FILE`);
}

/** `origin` is the variable or key that gave the path. */
export async function readSecretFile(path: string, origin: string): Promise<string> {
  const text = await Deno.readTextFile(path).catch((error) => {
    throw new StartupError(`${origin}: Cannot read the secret: ${messageOf(error)}`);
  });
  const secret = text.trim();
  const refuse = (problem: string) => new StartupError(`${origin}: ${path} ${problem}`);
  // An empty variable counts as unset, which here could leave a broker open.
  if (secret === "") throw refuse("is empty; write the secret into it");
  // Either would make a password that nobody can type.
  if (/[\0\uFFFD]/.test(secret)) throw refuse("is not UTF-8 text; save it as UTF-8");
  if (/password.file$/i.test(origin) && /[\r\n]/.test(secret)) {
    throw refuse("has several lines; keep only the password");
  }
  return secret;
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
