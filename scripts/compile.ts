/** `deno task compile [FILE]` builds Rivulet as one executable file, by default dist/rivulet. */
import { Command, InvalidArgumentError } from "commander";
import { messageOf } from "../host/mod.ts";
import { buildExecutable, DEFAULT_EXECUTABLE } from "./compile/build.ts";
import { type Target, TARGETS, tripleOf } from "./compile/targets.ts";

await new Command("deno task compile")
  .description("Build Rivulet as one executable file")
  .argument("[file]", "where to write it", DEFAULT_EXECUTABLE)
  .option("--target <architecture>", `the Linux to build for: ${TARGETS.join(" or ")}`, parseTarget, Deno.build.arch)
  .option("--no-fallback", "fail if deno compile cannot download its runtime, and write no self-extracting file")
  .action(async (file, options, command) => {
    await buildExecutable(file, options).catch((error) => command.error(`Cannot build ${file}: ${messageOf(error)}`));
  })
  .parseAsync(Deno.args, { from: "user" });

/** Also by the name that `deno compile` has for it. */
function parseTarget(text: string): Target {
  const target = TARGETS.find((target) => text === target || text === tripleOf(target));
  if (!target) throw new InvalidArgumentError(`Give ${TARGETS.join(" or ")}.`);
  return target;
}
