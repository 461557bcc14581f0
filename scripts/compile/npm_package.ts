/** Writes what the npm package ships into dist/npm. npm runs this before it packs, or installs from git. */
import { join } from "node:path";
import { PROJECT_ROOT } from "../harness/cache.ts";
import { bundleProgram } from "./build.ts";
import launcherTemplate from "./npm_launcher.sh" with { type: "text" };
import { RUNTIME_FLAGS } from "./runtime_flags.ts";

const directory = join(PROJECT_ROOT, "dist", "npm");
await Deno.mkdir(directory, { recursive: true });
await bundleProgram(directory);
const launcher = launcherTemplate.replace("@RUNTIME_FLAGS@", RUNTIME_FLAGS.join(" "));
await Deno.writeTextFile(join(directory, "rivulet"), launcher, { mode: 0o755 });
