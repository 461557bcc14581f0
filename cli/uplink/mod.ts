import { Command } from "commander";
import { overHttp } from "../options.ts";

const STATUS_HELP = `
Exits with 0 if all is well, with 2 if the uplink is down or a topic is held
up, and with 1 if no status could be had or there is no uplink.

Examples:
  rivulet uplink status
  rivulet uplink status --bootstrap-server 192.168.1.20:9092 --json`;

export function uplinkCommand(): Command {
  return new Command("uplink")
    .description("Look at the forwarding to another cluster")
    .addCommand(
      overHttp("status")
        .description("Show the backlog, the last success and the last error")
        .option("--json", "print it as JSON")
        .addHelpText("after", STATUS_HELP)
        .action(async (options) => await (await import("./status.ts")).status(options)),
    );
}
