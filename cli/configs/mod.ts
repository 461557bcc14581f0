import { Command, Option } from "commander";
import { examples, online, repeated, synonym } from "../options.ts";
import { choice, whole } from "../values.ts";

const actions = () => import("./actions.ts");

export function configsCommand(): Command {
  return new Command("configs")
    .description("Show and change the settings of topics, groups and running brokers, and quotas")
    .addCommand(
      about("describe")
        .description("Show the settings that were made for a topic, a group, a broker or the cluster, or quotas")
        .option("--all", "also those that it inherits, and where each comes from")
        .addHelpText(
          "after",
          examples(
            "rivulet configs describe --topic orders --all",
            "rivulet configs describe --broker-defaults",
            "rivulet configs describe --entity-type clients",
          ),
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
            "rivulet configs alter --group workers --add-config share.auto.offset.reset=earliest",
            "rivulet configs alter --broker 1 --add-config log.level=debug",
            "rivulet configs alter --broker-defaults --delete-config log.retention.ms",
            "rivulet configs alter --client camera --add-config producer_byte_rate=500000",
          ),
        )
        .action(async (options) => (await actions()).alter(options)),
    );
}

function about(name: string): Command {
  const kafkas = ["entityType", "entityName", "entityDefault"];
  const others = ["forUser", "userDefaults", "client", "clientDefaults", ...kafkas];
  const brokers = ["broker", "brokerDefaults"];
  const entityType = choice("--entity-type", ["topics", "groups", "brokers", "broker-loggers", "users", "clients"]);
  const command = online(name)
    .addOption(new Option("--topic <name>", "a topic").conflicts(["group", "brokerLogger", ...brokers, ...others]))
    .addOption(new Option("--group <id>", "a group").conflicts(["brokerLogger", ...brokers, ...others]))
    .addOption(
      new Option("--broker-logger <id>", "one broker's log level, until it stops").argParser(whole("--broker-logger"))
        .conflicts([...brokers, ...others]),
    )
    .addOption(
      new Option("--broker <id>", "one broker").argParser(whole("--broker")).conflicts(["brokerDefaults", ...others]),
    )
    .addOption(new Option("--broker-defaults", "all brokers").conflicts(others))
    .addOption(new Option("--for-user <name>", "a user's quotas").conflicts(["userDefaults", ...kafkas]))
    .addOption(new Option("--user-defaults", "those of each user that has none").conflicts(kafkas))
    .addOption(new Option("--client <id>", "a client id's quotas").conflicts(["clientDefaults", ...kafkas]))
    .addOption(new Option("--client-defaults", "those of each client id that has none").conflicts(kafkas))
    .option(
      "--entity-type <type>",
      "topics, groups, brokers, broker-loggers, users or clients, as in kafka-configs",
      (text, before: string[] = []) => [...before, entityType(text)],
    )
    .option("--entity-name <name>", "with it, a name or an id")
    .option("--entity-default", "with it, the default")
    .option("--json", "print JSON");
  // Names and defaults pair up with the types in the order in which they were given.
  const add = (name: string | null) =>
    command.setOptionValue("entityNames", [...command.opts().entityNames ?? [], name]);
  return command.on("option:entity-name", add).on("option:entity-default", () => add(null));
}
