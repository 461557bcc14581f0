import { Command, Option } from "commander";
import { examples, online, repeated, synonym, withConsent, withNames, withTopics } from "../options.ts";
import { offsetTime, whole, wholes } from "../values.ts";

const changes = () => import("./changes.ts");
const views = () => import("./views.ts");

export function topicsCommand(): Command {
  return new Command("topics")
    .description("Create, list, describe, alter and delete topics")
    .addCommand(
      about("create", "their names")
        .description("Create topics")
        .option("--partitions <n>", "how many (default: the broker's num.partitions)", whole("--partitions", 1))
        .option(
          "--replication-factor <n>",
          "copies of each (default: one for each broker, up to 3)",
          whole("--replication-factor", 1, 0x7fff),
        )
        .addOption(
          new Option("--replica-assignment <id:id,...>", "the nodes of each partition, in place of those two")
            .argParser((text) => text.split(",").map(wholes("--replica-assignment", ":")))
            .conflicts(["partitions", "replicationFactor"]),
        )
        .option("--config <key=value>", "a setting of the topic; may be repeated", repeated)
        .option("--if-not-exists", "succeed if it is there already")
        .addHelpText(
          "after",
          examples(
            "rivulet topics create orders --partitions 6",
            "rivulet topics create --topic prices --config cleanup.policy=compact --if-not-exists",
          ),
        )
        .action(async (_, options) => (await changes()).create(options)),
    )
    .addCommand(
      withInternal(withNames(online("list")))
        .description("List the topics")
        .addHelpText("after", examples("rivulet topics list", "rivulet topics list --names | grep ^sensors"))
        .action(async (options) => (await views()).list(options)),
    )
    .addCommand(
      withInternal(about("describe", "only these (default: all)"))
        .description("Show the settings of topics, and the leader and replicas of each partition")
        .option("--under-replicated-partitions", "only partitions with a replica that is not in sync")
        .option("--unavailable-partitions", "only partitions without a leader")
        .addHelpText(
          "after",
          examples("rivulet topics describe orders", "rivulet topics describe --under-replicated-partitions"),
        )
        .action(async (_, options) => (await views()).describe(options)),
    )
    .addCommand(
      about("alter", "the one to change")
        .description("Add partitions to a topic, or change its settings")
        .option(
          "--partitions <n>",
          "how many it is to have; keys then go to other partitions",
          whole("--partitions", 1),
        )
        .option("--config <key=value>", "a setting; may be repeated", repeated)
        .option("--delete-config <key>", "put a setting back to its default; may be repeated", repeated)
        .addHelpText(
          "after",
          examples(
            "rivulet topics alter orders --partitions 12",
            "rivulet topics alter orders --config retention.ms=86400000",
          ),
        )
        .action(async (_, options) => (await changes()).alter(options)),
    )
    .addCommand(
      withConsent(about("delete", "their names"))
        .description("Delete topics with all their records")
        .option("--if-exists", "succeed if one is not there")
        .addHelpText("after", examples("rivulet topics delete orders", "rivulet topics delete a b --if-exists --yes"))
        .action(async (_, options) => (await changes()).remove(options)),
    )
    .addCommand(
      synonym(withInternal(about("offsets", "only these (default: all)")), "--partitions <n,...>", "partition")
        .description("Show where each partition starts and ends, or its offset at a time")
        .option("--partition <n,...>", "only these", wholes("--partition"))
        .option(
          "--time <time>",
          "earliest, latest, max-timestamp, a time like 2030-01-31T08:00:00Z, or an age like 15m",
          offsetTime("--time"),
        )
        .addHelpText("after", examples("rivulet topics offsets orders", "rivulet topics offsets orders --time 2h"))
        .action(async (_, options) => (await views()).offsets(options)),
    );
}

function about(name: string, topics: string): Command {
  return withTopics(online(name), topics).option("--json", "print JSON");
}

function withInternal(command: Command): Command {
  return command
    .option("--internal", "also the topics that the brokers keep for themselves")
    .addOption(new Option("--exclude-internal").hideHelp().conflicts("internal"))
    .addOption(new Option("--exclude-internal-topics").hideHelp().conflicts("internal"));
}
