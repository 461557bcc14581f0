import { Command } from "commander";

const HELP = `
Needs no broker, and changes nothing. Reads Apache Kafka's segments too. It checks
each batch's checksum, its records and the order of offsets, and goes on after
damage. Exits with 0 if all is sound, with 2 if not, and with 1 if it cannot read.

Examples:
  rivulet dump-log data/orders-0/00000000000000000000.log
  rivulet dump-log data/orders-0 --print-data-log
  rivulet dump-log data/*-[0-9]* --verify-only`;

export function dumpLogCommand(): Command {
  return new Command("dump-log")
    .description("Show and verify segment files, batch by batch or record by record")
    .argument("[path...]", "segment files, or the directories of partitions")
    .option(
      "--files <path,...>",
      "the same as the argument",
      (text, earlier: string[] = []) => [...earlier, ...text.split(",")],
    )
    .option("--deep-iteration", "show each record too")
    .option("--print-data-log", "show each record with its key, value and headers")
    .option("--verify-only", "show only damage, and each file's totals")
    .option("--json", "print a JSON object on each line")
    .addHelpText("after", HELP)
    .action(async (paths, options) => (await import("./dump_log.ts")).dumpLog(paths, options));
}
