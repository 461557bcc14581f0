import { Command, Option } from "commander";
import { HEARTBEAT_TOPIC } from "../../broker/base/internal_topics.ts";
import { examples, online } from "../options.ts";

const STATUS_HELP = `
Point it at the centre. Exits with 0 if every site is healthy, with 2 if any
needs attention or none has reported, and with 1 if no status could be had.
${
  examples(
    "rivulet fleet status --bootstrap-server core.example.com:9092",
    "rivulet fleet status --prometheus > fleet.prom",
  )
}`;

const FORGET_HELP = `
A site that still runs is back with its next heartbeat.
${examples("rivulet fleet forget shop-12 --bootstrap-server core.example.com:9092")}`;

export function fleetCommand(): Command {
  const atCentre = (name: string) =>
    online(name).option("--heartbeat-topic <name>", "the sites' uplink.heartbeat.topic", HEARTBEAT_TOPIC);
  return new Command("fleet")
    .description("See the health of every site from the centre")
    .addCommand(
      atCentre("status")
        .description("List the sites, the silent and ill ones first")
        .option("--json", "print it as JSON")
        .addOption(new Option("--prometheus", "print it in Prometheus's text format").conflicts("json"))
        .addHelpText("after", STATUS_HELP)
        .action(async (options) => await (await import("./actions.ts")).status(options)),
    )
    .addCommand(
      atCentre("forget")
        .description("Take sites that have closed off the list")
        .argument("<site...>", "their names")
        .option("--json", "print the outcome as JSON")
        .addHelpText("after", FORGET_HELP)
        .action(async (names, options) => await (await import("./actions.ts")).forget(names, options)),
    );
}
