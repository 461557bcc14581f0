import { SETTINGS } from "../broker/config/settings.ts";
import { variableFor } from "../broker/config/sources.ts";
import { messageOf, StartupError } from "../host/mod.ts";

/** The variables, with each secret that is given as `…_FILE` read from its file, as service managers hand them over. */
export async function readEnvironment(): Promise<Record<string, string>> {
  const env = Deno.env.toObject();
  for (const name of SETTINGS.filter(({ isSecret }) => isSecret).map(({ name }) => variableFor(name))) {
    const path = env[`${name}_FILE`];
    delete env[`${name}_FILE`];
    if (!path) continue;
    if (env[name]) throw new StartupError(`${name}_FILE: ${name} is set as well; keep one of them`);
    env[name] = await Deno.readTextFile(path).then((text) => text.trim(), (error) => {
      throw new StartupError(`${name}_FILE: Cannot read the secret: ${messageOf(error)}`);
    });
    // An empty variable counts as unset, which here would leave the broker open.
    if (env[name] === "") throw new StartupError(`${name}_FILE: ${path} is empty; write the secret into it`);
  }
  return env;
}
