/** The files of a log are named after an offset, padded as in Kafka so that they sort. */
export type Extension = "log" | "idx" | "checkpoint" | "producers" | "keys" | "start" | "epoch";

export function fileName(offset: number, extension: Extension): string {
  return `${String(offset).padStart(20, "0")}.${extension}`;
}

/** The offsets of the files with that extension, in the order of `names`. */
export function offsetsIn(names: readonly string[], extension: Extension): number[] {
  return names.filter((name) => /^\d{20}\./.test(name) && name.slice(21) === extension).map((name) => parseInt(name));
}
