import { Command, Option } from "commander";
import { examples, online, repeated, synonym, withConsent, withNames, withNoOps } from "../options.ts";
import { duration, time, whole } from "../values.ts";

const changes = () => import("./changes.ts");
const views = () => import("./views.ts");

const RESET_HELP = `
The group must have no members. It shows the new offsets, and asks first. An offset
outside a partition becomes its start or its end.

Examples:
  rivulet groups reset-offsets billing --topic orders --to-earliest
  rivulet groups reset-offsets billing --topic orders:0,1 --shift-by -100 --dry-run
  rivulet groups reset-offsets billing --all-topics --to-datetime 2h --yes`;

export function groupsCommand(): Command {
  return new Command("groups")
    .description("List, describe, rewind and delete consumer groups and share groups")
    .addCommand(
      withNames(online("list"))
        .description("List the groups, with their state and their lag")
        .addHelpText("after", examples("rivulet groups list"))
        .action(async (options) => (await views()).list(options)),
    )
    .addCommand(
      withNoOps(about("describe", "only these (default: all)"), "--offsets", "--state", "--verbose")
        .description("Show how far groups have read in each partition, and who reads it")
        .option("--members", "show the members instead")
        .addOption(new Option("--all-groups").hideHelp().conflicts("group"))
        .addHelpText("after", examples("rivulet groups describe billing", "rivulet groups describe billing --members"))
        .action(async (names, options) => (await views()).describe(names, options)),
    )
    .addCommand(
      synonym(withConsent(about("reset-offsets", "the one to change")), "--execute", "yes")
        .description("Set where a group goes on reading")
        .option("--topic <name[:n,...]>", "a topic, or some of its partitions; may be repeated", repeated)
        .addOption(new Option("--all-topics", "all that the group has offsets for").conflicts("topic"))
        .option("--to-earliest", "to the oldest record")
        .option("--to-latest", "to the end")
        .option("--to-offset <n>", "to this offset", whole("--to-offset", 0, Number.MAX_SAFE_INTEGER))
        .option(
          "--to-datetime <time>",
          "to a time like 2030-01-31T08:00:00Z, or an age like 15m",
          time("--to-datetime"),
        )
        .addOption(
          new Option("--by-duration <duration>").hideHelp().argParser(duration("--by-duration")).conflicts(
            "toDatetime",
          ),
        )
        .option(
          "--shift-by <n>",
          "forward by this much, or back if negative",
          whole("--shift-by", Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
        )
        .option("--share", "if the group is new, make it a share group")
        .option("--dry-run", "only show the new offsets")
        .addHelpText("after", RESET_HELP)
        .action(async (names, options) => (await changes()).resetOffsets(names, options)),
    )
    .addCommand(
      withConsent(about("delete-offsets", "the one to change"))
        .description("Make a group forget a topic that it no longer reads")
        .requiredOption("--topic <name[:n,...]>", "a topic, or some of its partitions; may be repeated", repeated)
        .addHelpText("after", examples("rivulet groups delete-offsets billing --topic orders"))
        .action(async (names, options) => (await changes()).deleteOffsets(names, options)),
    )
    .addCommand(
      withConsent(about("delete", "their names"))
        .description("Delete groups that have no members, with their offsets")
        .addHelpText("after", examples("rivulet groups delete billing"))
        .action(async (names, options) => (await changes()).remove(names, options)),
    );
}

function about(name: string, groups: string): Command {
  return online(name)
    .argument("[group...]", groups)
    .option("--group <id>", "the same as the argument", repeated)
    .option("--json", "print JSON");
}
