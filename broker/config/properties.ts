import { StartupError } from "../../host/mod.ts";

export interface PropertiesFile {
  readonly name: string;
  readonly entries: readonly { readonly key: string; readonly text: string; readonly line: number }[];
}

const SECRET = /\b(password|secret)\s*[=:]/;

/** Reads Java's `.properties` format. Unlike Java, it takes a `#` after a space as the start of a note, except in a secret. */
export async function parseProperties(name: string, text: string): Promise<PropertiesFile> {
  if (text.includes("\0")) throw new StartupError(`Cannot read ${name}: it is not UTF-8 text; save it as UTF-8`);
  // Loaded only now, because a CommonJS package costs an unbundled broker 9 MB.
  const { Pair, parseLines } = await import("dot-properties");
  const source = text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n").replace(
    /^(.*?)[^\S\n]#.*/gm,
    (line, setting) => SECRET.test(setting) ? line : setting,
  );
  const entries = parseLines(source, true).flatMap((node) =>
    node instanceof Pair
      ? [{ key: node.key.trim(), text: node.value, line: source.slice(0, node.range[0]).split("\n").length }]
      : []
  );
  return { name, entries: entries.filter(({ key, text }) => key !== "" || text !== "") };
}
