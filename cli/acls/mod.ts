import { Command, Option } from "commander";
import { examples, online, repeated, withConsent } from "../options.ts";

const actions = () => import("./actions.ts");

export function aclsCommand(): Command {
  return new Command("acls")
    .description("Grant, list and withdraw permissions")
    .addCommand(
      withEntries(online("add"))
        .description("Allow or deny operations")
        .addHelpText(
          "after",
          examples(
            "rivulet acls add --allow-principal till --producer --topic orders",
            "rivulet acls add --allow-principal billing --consumer --topic orders --group billing",
            "rivulet acls add --allow-principal probe --operation Write --topic sensors. --resource-pattern-type prefixed",
          ),
        )
        .action(async (options) => (await actions()).add(options)),
    )
    .addCommand(
      withResources(online("list"))
        .description("List all ACLs, or those that apply to a resource or a principal")
        .option("--principal <name>", "only those of this principal")
        .option("--json", "print them as JSON")
        .addHelpText("after", examples("rivulet acls list", "rivulet acls list --topic orders"))
        .action(async (options) => (await actions()).list(options)),
    )
    .addCommand(
      withConsent(withEntries(online("remove")))
        .description("Remove the ACLs that match all that is given")
        .addHelpText(
          "after",
          examples(
            "rivulet acls remove --allow-principal till --producer --topic orders",
            "rivulet acls remove --allow-principal till --yes",
          ),
        )
        .action(async (options) => (await actions()).remove(options)),
    );
}

function withResources(command: Command): Command {
  return command
    .option("--topic <name>", "a topic, or * for all; may be repeated", repeated)
    .option("--group <id>", "a consumer group, likewise", repeated)
    .option("--transactional-id <id>", "a transactional id, likewise", repeated)
    .option("--cluster", "the cluster itself");
}

function withEntries(command: Command): Command {
  return withResources(command)
    .addOption(
      new Option("--resource-pattern-type <type>", "whether the names are whole (the default) or prefixes")
        .choices(["literal", "prefixed", "LITERAL", "PREFIXED"]),
    )
    .option("--allow-principal <name>", "a user, with or without User: in front; may be repeated", repeated)
    .option("--deny-principal <name>", "likewise, for a denial, which beats any grant", repeated)
    .option("--allow-host <ip>", "only from this address; may be repeated", repeated)
    .option("--deny-host <ip>", "likewise, for a denial", repeated)
    .option(
      "--operation <name>",
      "Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs or All; may be repeated",
      repeated,
    )
    .option("--producer", "what a producer needs of the topics and transactional ids")
    .option("--consumer", "what a consumer needs of the topics and groups");
}
