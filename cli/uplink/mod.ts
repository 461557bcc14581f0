import { Command } from "commander";
import { overHttp } from "../options.ts";

const STATUS_HELP = `
Exits with 0 if all is well, with 2 if the uplink has a problem, and with 1
if no status could be had or there is no uplink.

Examples:
  rivulet uplink status
  rivulet uplink status --bootstrap-server 192.168.1.20:9092 --json`;

const RESEND_HELP = `
Each arrives once, as the record that it was, and then leaves the dead-letter
topic. The site goes on with it if this command or a node is stopped.

Exits with 0 if no dead letter is left, and with 2 if the remote has refused
some again or they have to wait for the link.`;

export function uplinkCommand(): Command {
  return new Command("uplink")
    .description("Look after the forwarding to another cluster")
    .addCommand(
      overHttp("status")
        .description("Show the backlog, the last error and the problems")
        .option("--json", "print it as JSON")
        .addHelpText("after", STATUS_HELP)
        .action(async (options) => await (await import("./status.ts")).status(options)),
    )
    .addCommand(
      overHttp("resend")
        .description("Forward the dead letters again")
        .option("--json", "print the outcome as JSON")
        .addHelpText("after", RESEND_HELP)
        .action(async (options) => await (await import("./resend.ts")).resend(options)),
    );
}
