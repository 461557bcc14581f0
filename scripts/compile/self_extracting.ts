/** The executable's second form: launcher.sh, then Deno and the bundle, each gzipped. */
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import launcherTemplate from "./launcher.sh" with { type: "text" };
import { RUNTIME_FLAGS } from "./runtime_flags.ts";

export async function writeSelfExtracting(denoPath: string, bundlePath: string, output: string): Promise<void> {
  const runtime = gzipSync(await Deno.readFile(denoPath));
  const bundle = gzipSync(await Deno.readFile(bundlePath));
  const blanks: Record<string, string | number> = {
    CONTENT_ID: createHash("sha256").update(runtime).update(bundle).digest("hex").slice(0, 32),
    RUNTIME_BYTES: runtime.length,
    BUNDLE_BYTES: bundle.length,
    RUNTIME_FLAGS: RUNTIME_FLAGS.join(" "),
  };
  const launcher = launcherTemplate.replace(/@(\w+)@/g, (_, name: string) => String(blanks[name]));
  await Deno.writeFile(output, Buffer.concat([Buffer.from(launcher), runtime, bundle]), { mode: 0o755 });
}
