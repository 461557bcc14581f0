/** Assembles each `name.wat` into `name_wasm.ts`, which embeds the binary so that it survives bundling. */
import loadWabt from "wabt";

export const WAT_FILES: readonly URL[] = [
  new URL("../protocol/crc32c.wat", import.meta.url),
  new URL("../protocol/compression/lz4_block.wat", import.meta.url),
];

export function embeddingOf(watFile: URL): URL {
  return new URL(watFile.href.replace(/\.wat$/, "_wasm.ts"));
}

/** The text that `embeddingOf(watFile)` should have. */
export async function assemble(watFile: URL): Promise<string> {
  const name = watFile.pathname.split("/").at(-1)!;
  const module = (await loadWabt()).parseWat(name, await Deno.readTextFile(watFile));
  module.validate();
  const lines = module.toBinary({}).buffer.toBase64().match(/.{1,116}/g)!;
  return [
    `// Generated from ${name} by \`deno task build:wasm\`.`,
    "export const binary = Uint8Array.fromBase64(`",
    ...lines,
    "`);\n",
  ].join("\n");
}

if (import.meta.main) {
  for (const watFile of WAT_FILES) await Deno.writeTextFile(embeddingOf(watFile), await assemble(watFile));
}
