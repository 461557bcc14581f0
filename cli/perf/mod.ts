import { Command, Option } from "commander";
import { reading } from "../consume/mod.ts";
import { examples, synonym } from "../options.ts";
import { writing } from "../produce/mod.ts";
import { whole } from "../values.ts";

const numRecords = whole("--num-records", 1, Number.MAX_SAFE_INTEGER);

const reportingInterval = () =>
  new Option("--reporting-interval <ms>", "show the rates on a new line this often")
    .argParser(whole("--reporting-interval", 1));

export function perfCommand(): Command {
  return new Command("perf")
    .description("Measure how fast a cluster takes and gives records")
    .addCommand(
      writing("produce")
        .description("Write random letters; the latency is from sending a record to its acknowledgement")
        .option("--num-records <n>", "how many", numRecords, 1_000_000)
        .option("--record-size <bytes>", "of each value", whole("--record-size", 0, 2 ** 26), 100)
        .option("--throughput <n>", "records a second, or -1 for as many as it takes", whole("--throughput", -1), -1)
        .addOption(reportingInterval())
        .option("--json", "print the result as JSON")
        .addHelpText(
          "after",
          examples(
            "rivulet perf produce test --num-records 1000000 --record-size 100",
            "rivulet perf produce test --num-records 10000 --throughput 1000 --acks 1",
          ),
        )
        .action(async (_, options) => (await import("./produce.ts")).produce(options)),
    )
    .addCommand(
      synonym(synonym(reading("consume"), "--messages <n>", "num-records"), "--timeout <ms>", "timeout-ms")
        .description("Read from the beginning; the latency is that of a fetch")
        .option("--num-records <n>", "how many (default: to the end)", numRecords)
        .option("--timeout-ms <ms>", "give up when no record has come for this long", whole("--timeout-ms"), 10_000)
        .option("--from-latest", "read only what is written from now on")
        .addOption(reportingInterval())
        .addOption(new Option("--show-detailed-stats").hideHelp())
        .option("--json", "print the result as JSON")
        .addHelpText("after", examples("rivulet perf consume test", "rivulet perf consume test --num-records 1000000"))
        .action(async (_, options) => (await import("./consume.ts")).consume(options)),
    );
}
