import { transform } from "esbuild";
import { dirname, join, resolve } from "node:path";
import { PROJECT_ROOT } from "../harness/cache.ts";
import { run } from "../harness/command.ts";
import { RUNTIME_FLAGS } from "./runtime_flags.ts";
import { writeSelfExtracting } from "./self_extracting.ts";
import { denoFor, DOWNLOAD_TIMEOUT_MS, type Target, tripleOf } from "./targets.ts";

export const DEFAULT_EXECUTABLE = join(PROJECT_ROOT, "dist", "rivulet");

/** `deno compile` files each failure to download its base runtime, and nothing else, under this heading. */
const DOWNLOAD_FAILURE = /Setting up base binary\.\s+(?:\d+: )?(?<reason>.*)/;

type Environment = Record<string, string>;

interface BuildOptions {
  /** This machine's architecture by default. */
  target?: Target;
  /** Whether a self-extracting file will do. By default it will. */
  fallback?: boolean;
  /** Further variables for `deno compile`. */
  env?: Environment;
}

type Packaging =
  | { form: "compiled" }
  | { form: "self-extracting"; downloadFailure: string };

/** Builds the program into `output`, which is replaced only on success, and says which form it took. */
export async function buildExecutable(output: string, options: BuildOptions = {}): Promise<Packaging> {
  await Deno.mkdir(dirname(output), { recursive: true });
  const workDir = resolve(await Deno.makeTempDir({ dir: dirname(output), prefix: ".build-" }));
  try {
    const executable = join(workDir, "rivulet");
    const packaging = await packageBundle(await bundleProgram(workDir), executable, options);
    await Deno.rename(executable, output);
    if (packaging.form === "self-extracting") {
      console.error(`deno compile cannot download its base runtime: ${packaging.downloadFailure}`);
    }
    const megabytes = Math.round((await Deno.stat(output)).size / 2 ** 20);
    console.error(`Wrote ${output} (${packaging.form}, ${megabytes} MB)`);
    return packaging;
  } finally {
    await Deno.remove(workDir, { recursive: true });
  }
}

/** Writes the program and its dependencies into `dir` as one file, and returns that file's path. */
export async function bundleProgram(dir: string): Promise<string> {
  const bundle = join(dir, "rivulet.mjs");
  await deno(["bundle", "--output", bundle, "main.ts"], PROJECT_ROOT);
  // Deno's own --minify also rewrites statements: it inlines a `using` that is used once, which is then never disposed of.
  const { code } = await transform(await Deno.readTextFile(bundle), {
    minifyWhitespace: true,
    minifyIdentifiers: true,
  });
  await Deno.writeTextFile(bundle, code);
  return bundle;
}

/** Joins a bundle to a runtime: by `deno compile`, or, if that cannot get its base runtime, by self-extraction. */
export async function packageBundle(bundle: string, output: string, options: BuildOptions = {}): Promise<Packaging> {
  const { target = Deno.build.arch, fallback = true, env } = options;
  try {
    const flags = [...RUNTIME_FLAGS, "--no-check", "--target", tripleOf(target), "--output", output];
    await deno(["compile", ...flags, bundle], dirname(bundle), env);
    return { form: "compiled" };
  } catch (error) {
    const downloadFailure = DOWNLOAD_FAILURE.exec(String(error))?.groups?.reason;
    if (downloadFailure === undefined || !fallback) throw error;
    await writeSelfExtracting(await denoFor(target), bundle, output);
    return { form: "self-extracting", downloadFailure };
  }
}

async function deno(args: string[], cwd: string, env: Environment = {}): Promise<void> {
  await run([Deno.execPath(), ...args], { cwd, env: { ...env, NO_COLOR: "1" }, timeoutMs: DOWNLOAD_TIMEOUT_MS });
}
