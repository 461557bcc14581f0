import { parseProperties, type Sources } from "../broker/config/mod.ts";
import { StartupError } from "../host/mod.ts";
import { whyUnreadable } from "./wording.ts";

export async function readProperties(path: string): Promise<Sources["file"]> {
  const text = await Deno.readTextFile(path).catch((cause) => {
    const reason = whyUnreadable(cause);
    throw new StartupError(`Cannot read ${path}: ${reason}; give the path of a properties file, or none`, {
      cause,
    });
  });
  return parseProperties(path, text);
}
