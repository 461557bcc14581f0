import { parseProperties, type Sources } from "../broker/config/mod.ts";
import { errnoOf, messageOf, StartupError } from "../host/mod.ts";

export async function readProperties(path: string): Promise<Sources["file"]> {
  const text = await Deno.readTextFile(path).catch((cause) => {
    const reason = errnoOf(cause) === "ENOENT" ? "there is no such file" : messageOf(cause);
    throw new StartupError(`Cannot read ${path}: ${reason}; give the path of a properties file, or none`, {
      cause,
    });
  });
  return parseProperties(path, text);
}
