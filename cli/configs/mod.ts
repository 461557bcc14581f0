import { Command, Option } from "commander";
import { examples, online, repeated, synonym } from "../options.ts";
import { choice, refuseValue, whole } from "../values.ts";

const actions = () => import("./actions.ts");

export function configsCommand(): Command {
  return new Command("configs")
    .description("Show and change the settings of topics and running brokers")
    .addCommand(
      about("describe")
        .description("Show the settings that were made for a topic, a broker or the cluster")
        .option("--all", "also those that it inherits, and where each comes from")
        .addHelpText(
          "after",
          examples("rivulet configs describe --topic orders --all", "rivulet configs describe --broker-defaults"),
        )
        .action(async (options) => (await actions()).describe(options)),
    )
    .addCommand(
      synonym(about("alter"), "--config <key=value>", "add-config")
        .description("Change settings, with effect at once")
        .option("--add-config <key=value,...>", "settings; may be repeated", repeated)
        .option("--delete-config <key,...>", "put these back to their defaults; may be repeated", repeated)
        .addHelpText(
          "after",
          examples(
            "rivulet configs alter --topic orders --add-config retention.ms=86400000",
            "rivulet configs alter --topic prices --add-config 'cleanup.policy=[compact,delete]'",
            "rivulet configs alter --broker-defaults --delete-config log.retention.ms",
          ),
        )
        .action(async (options) => (await actions()).alter(options)),
    );
}

function about(name: string): Command {
  const kafkas = ["entityType", "entityName", "entityDefault"];
  return online(name)
    .addOption(new Option("--topic <name>", "a topic").conflicts(["broker", "brokerDefaults", ...kafkas]))
    .addOption(
      new Option("--broker <id>", "one broker").argParser(whole("--broker")).conflicts(["brokerDefaults", ...kafkas]),
    )
    .addOption(new Option("--broker-defaults", "all brokers").conflicts(kafkas))
    .option(
      "--entity-type <type>",
      "topics or brokers, as in kafka-configs",
      (text) =>
        text === "users"
          ? refuseValue("--entity-type", text, "rivulet users lists them and sets their passwords")
          : choice("--entity-type", ["topics", "brokers"])(text),
    )
    .option("--entity-name <name>", "with it, a topic's name or a broker's id")
    .addOption(new Option("--entity-default", "with it, all brokers").conflicts("entityName"))
    .option("--json", "print JSON");
}
