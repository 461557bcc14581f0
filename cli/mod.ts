import { Command } from "commander";
import { RELEASE } from "../broker/base/release.ts";
import { StartupError } from "../host/mod.ts";
import { aclsCommand } from "./acls/mod.ts";
import { actionFirst } from "./action_first.ts";
import { joinAddressLists } from "./address_lists.ts";
import { backupCommand, restoreCommand } from "./backup/mod.ts";
import { clusterCommand } from "./cluster/mod.ts";
import { configsCommand } from "./configs/mod.ts";
import { consumeCommand } from "./consume/mod.ts";
import { dumpLogCommand } from "./dump_log/mod.ts";
import { fleetCommand } from "./fleet/mod.ts";
import { downlinkCommand } from "./downlink/mod.ts";
import { groupsCommand } from "./groups/mod.ts";
import { importCommand } from "./import/mod.ts";
import { acceptKafkaFlags } from "./kafka_flags.ts";
import { oneLine } from "./one_line.ts";
import { perfCommand } from "./perf/mod.ts";
import { produceCommand } from "./produce/mod.ts";
import { serveCommand } from "./serve.ts";
import { applyCommand, exportCommand } from "./site/mod.ts";
import { topicsCommand } from "./topics/mod.ts";
import { uplinkCommand } from "./uplink/mod.ts";
import { explainMistakes } from "./usage.ts";
import { usersCommand } from "./users/mod.ts";

/** Returns the exit code. Only a bug of ours is thrown on, to be shown with its stack. */
export async function run(args: readonly string[]): Promise<number> {
  const program = new Command("rivulet")
    .description("A Kafka-compatible broker for places with no operator")
    .version(RELEASE)
    .enablePositionalOptions() // Or a key that starts with -V would print the version, and succeed.
    .addCommand(serveCommand())
    .addCommand(topicsCommand())
    .addCommand(produceCommand())
    .addCommand(consumeCommand())
    .addCommand(groupsCommand())
    .addCommand(configsCommand())
    .addCommand(clusterCommand())
    .addCommand(usersCommand())
    .addCommand(aclsCommand())
    .addCommand(applyCommand())
    .addCommand(exportCommand())
    .addCommand(uplinkCommand())
    .addCommand(downlinkCommand())
    .addCommand(fleetCommand())
    .addCommand(importCommand())
    .addCommand(backupCommand())
    .addCommand(restoreCommand())
    .addCommand(dumpLogCommand())
    .addCommand(perfCommand());
  acceptKafkaFlags(program);
  explainMistakes(program);
  try {
    await program.parseAsync(actionFirst(program, joinAddressLists(args)), { from: "user" });
    return Deno.exitCode;
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    console.error(oneLine(error.message));
    return 1;
  }
}
