/** Each command's code is loaded only when it runs, so that `serve` carries none of it. */
import { Command, Option } from "commander";
import { examples, offline, online, overHttp, withConsent, withNoOps, withTopics } from "../options.ts";
import { choice, whole, wholes } from "../values.ts";

const STATUS_HELP = `
Asks the broker on this machine unless told otherwise. Exits with 0 if all is
well, with 2 if there are problems, and with 1 if no status could be had.

Examples:
  rivulet cluster status
  rivulet cluster status --bootstrap-server 192.168.1.20:9092
  rivulet cluster status --url http://192.168.1.20:8082 --json`;

const REPORT_HELP = `
Prints JSON. It holds no secret and no record, but it does name hosts, paths,
topics, groups, users and clients. It needs no majority. Name several nodes if
they cannot reach each other.

Examples:
  rivulet cluster report > report.json
  rivulet cluster report --bootstrap-server 192.168.1.20:9092,192.168.1.21:9092`;

const ACKNOWLEDGE_HELP = `
A loss stays in the status until somebody has seen it. Without ids, this shows every
loss and asks first. One that has grown since it was shown stays.

Examples:
  rivulet cluster acknowledge
  rivulet cluster acknowledge 5f0c2a9e --bootstrap-server 192.168.1.20:9092`;

const DECOMMISSION_HELP = `
The node's partitions are copied elsewhere before it gives them up, and it then
stops for good. The cluster carries on with this if the command is interrupted.

Examples:
  rivulet cluster decommission 4
  rivulet cluster decommission 4 --bootstrap-server 192.168.1.20:9092`;

const RESET_IDENTITY_HELP = `
Use it before taking a disk image, on a copy that was refused, or on a node whose
metadata is damaged. It asks first, unless the directory has no topics.

Examples:
  rivulet cluster reset-identity --data-dir /var/lib/rivulet
  rivulet cluster reset-identity config/server.properties --yes`;

const RECOVER_HELP = `
Only for when most of the voters are gone for good. Run it on one survivor: the
one with the most data. It says what may be lost, and asks first.

Examples:
  rivulet cluster recover --data-dir /var/lib/rivulet
  rivulet cluster recover config/server.properties --yes`;

const REASSIGN_HELP = `
New replicas are filled before old ones go. The cluster carries on with the moves
if the command is interrupted. It asks first if a partition is to have fewer replicas.

Examples:
  rivulet cluster reassign orders --partition 0 --replicas 2,3,4
  rivulet cluster reassign --reassignment-json-file plan.json --throttle 5000000
  rivulet cluster reassign --list
  rivulet cluster reassign orders --cancel`;

const PLANNING = ["replicas", "reassignmentJsonFile", "throttle"];

export function clusterCommand(): Command {
  return new Command("cluster")
    .description("Look at a cluster, move partitions, remove a node, or mend a stopped one")
    .addCommand(
      overHttp("status")
        .description("Show what is wrong, the nodes and their roles, and under-replicated partitions")
        .option("--json", "print it as JSON")
        .addHelpText("after", STATUS_HELP)
        .action(async (options) => (await import("./status.ts")).status(options)),
    )
    .addCommand(
      overHttp("report")
        .description("Gather the status, settings, versions and metrics of every node, for support")
        .addHelpText("after", REPORT_HELP)
        .action(async (options) => (await import("./report.ts")).report(options)),
    )
    .addCommand(
      withConsent(overHttp("acknowledge"))
        .description("Take losses that you have seen off the list of problems")
        .argument("[id...]", "as rivulet cluster status shows them (default: all)")
        .addHelpText("after", ACKNOWLEDGE_HELP)
        .action(async (ids, options) => (await import("./acknowledge.ts")).acknowledge(ids, options)),
    )
    .addCommand(
      moving("rebalance", "only these (default: all)")
        .description("Even out replicas and leaders, as after adding a node")
        .addHelpText("after", examples("rivulet cluster rebalance --dry-run", "rivulet cluster rebalance orders"))
        .action(async (_, options) => (await import("./rebalance.ts")).rebalance(options)),
    )
    .addCommand(
      withNoOps(withConsent(moving("reassign", "the topics whose partitions move")), "--execute")
        .description("Move partitions to the nodes that you name, or list or cancel moves")
        .option("--partition <n,...>", "only these (default: all)", wholes("--partition"))
        .option("--replicas <id,...>", "their new nodes; the first is to lead", wholes("--replicas"))
        .addOption(
          new Option("--reassignment-json-file <file>", "a plan in the format of kafka-reassign-partitions")
            .conflicts(["replicas", "partition"]),
        )
        .addOption(new Option("--list", "show the moves that are under way").conflicts(PLANNING))
        .addOption(
          new Option("--verify", "as --list, and remove the throttle once all moves have ended").conflicts([
            ...PLANNING,
            "cancel",
            "dryRun",
          ]),
        )
        .addOption(
          new Option("--cancel", "undo the moves that are under way").conflicts([...PLANNING, "list", "dryRun"]),
        )
        .addHelpText("after", REASSIGN_HELP)
        .action(async (_, options) => (await import("./reassign.ts")).reassign(options)),
    )
    .addCommand(
      withConsent(withTopics(online("elect-leaders"), "only these (default: all)"))
        .addOption(new Option("--all-topic-partitions").hideHelp().conflicts("topic"))
        .description("Give partitions back to their first replica, or a leader to those that have none")
        .option("--partition <n>", "only this one", whole("--partition"))
        .option(
          "--election-type <type>",
          "preferred (the default), or unclean, which can lose records",
          choice("--election-type", ["preferred", "unclean"]),
        )
        .option("--json", "print the outcome as JSON")
        .addHelpText(
          "after",
          examples(
            "rivulet cluster elect-leaders",
            "rivulet cluster elect-leaders orders --partition 0 --election-type unclean",
          ),
        )
        .action(async (_, options) => (await import("./elect_leaders.ts")).electLeaders(options)),
    )
    .addCommand(
      overHttp("decommission")
        .description("Move everything off a node, and remove it from the cluster")
        .argument("<node-id>", "as rivulet cluster status shows it")
        .addHelpText("after", DECOMMISSION_HELP)
        .action(async (nodeId, options) => (await import("./decommission.ts")).decommission(nodeId, options)),
    )
    .addCommand(
      withConsent(offline("reset-identity"))
        .description("Delete a stopped node's identity and all its data, so that it starts as a new node")
        .addHelpText("after", RESET_IDENTITY_HELP)
        .action(async (path, options) => (await import("./reset_identity.ts")).resetIdentity(path, options)),
    )
    .addCommand(
      withConsent(offline("recover"))
        .description("Rebuild a cluster from one stopped node")
        .addHelpText("after", RECOVER_HELP)
        .action(async (path, options) => (await import("./recover.ts")).recover(path, options)),
    );
}

function moving(name: string, topics: string): Command {
  return withTopics(online(name), topics)
    .option("--dry-run", "only show what would move")
    .option(
      "--throttle <bytes>",
      "the most that a node copies in a second, in or out",
      whole("--throttle", 1, Number.MAX_SAFE_INTEGER),
    )
    .option("--no-wait", "start the moves, and do not follow them")
    .option("--json", "print the moves as JSON");
}
