/** `deno task compile [FILE]` builds Rivulet as one executable file, by default dist/rivulet. */
import { Command, Option } from "commander";
import { buildExecutable, DEFAULT_EXECUTABLE } from "./compile/build.ts";
import { TARGETS } from "./compile/targets.ts";

await new Command("deno task compile")
  .description("Build Rivulet as one executable file")
  .argument("[file]", "where to write it", DEFAULT_EXECUTABLE)
  .addOption(new Option("--target <architecture>", "the Linux to build for").choices(TARGETS).default(Deno.build.arch))
  .option("--no-fallback", "fail if deno compile cannot download its runtime, and write no self-extracting file")
  .action(async (file, options) => void await buildExecutable(file, options))
  .parseAsync(Deno.args, { from: "user" });
