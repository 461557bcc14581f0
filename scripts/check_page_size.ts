/** Fails unless a compiled executable can be loaded by a kernel with 16 KB pages. */
import { Command } from "commander";
import { messageOf } from "../host/mod.ts";
import { faultsWith16KbPages } from "./compile/page_size.ts";

await new Command("check_page_size.ts")
  .argument("<file>", "an ELF program")
  .action(async (file, _, command) => {
    const faults = await Deno.readFile(file).then(faultsWith16KbPages)
      .catch((error) => command.error(`Cannot check ${file}: ${messageOf(error)}`));
    if (faults.length > 0) command.error(`${file} does not suit 16 KB pages: ${faults.join("; ")}`);
    console.log(`${file} suits 16 KB pages`);
  })
  .parseAsync(Deno.args, { from: "user" });
