import { Command } from "commander";
import { overHttp } from "../options.ts";

const STATUS_HELP = `
Exits with 0 if all is well, with 2 if the downlink has a problem, and with 1
if no status could be had or there is no downlink.

Examples:
  rivulet downlink status
  rivulet downlink status --bootstrap-server 192.168.1.20:9092 --json`;

export function downlinkCommand(): Command {
  return new Command("downlink")
    .description("Look after the copies of another cluster's topics")
    .addCommand(
      overHttp("status")
        .description("Show each copy's lag, the last error and the problems")
        .option("--json", "print it as JSON")
        .addHelpText("after", STATUS_HELP)
        .action(async (options) => await (await import("./status.ts")).status(options)),
    );
}
