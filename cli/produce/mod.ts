import { type Command, Option } from "commander";
import { ACKS, CODECS } from "../choices.ts";
import { online, repeated, synonym, withTopics } from "../options.ts";
import { choice, separator, whole } from "../values.ts";

const HELP = `
Each line is a record, byte for byte, without its LF or CRLF. Exits with 0 only
when every record has been acknowledged. Records with a key go to the partition
that the Java client would choose, whatever a line of JSON names, unless
--keep-partition is given.

Examples:
  echo hello | rivulet produce greetings
  rivulet produce orders --file orders.txt --key-separator : --compression zstd
  rivulet produce photos --file cat.jpg --whole --key cat --header type=image/jpeg
  rivulet consume old --from-beginning --exit-at-end --json | rivulet produce new --from-json`;

/** As in Kafka's script. */
const PROPERTY_OF_FLAG = {
  "batch-size": "batch.size",
  "max-partition-memory-bytes": "batch.size",
  "timeout": "linger.ms",
};

export function produceCommand(): Command {
  const command = writing("produce")
    .description("Write lines from standard input or a file to a topic")
    .option("--file <path>", "read this, not standard input")
    .option("--key <text>", "the key of every record")
    .addOption(
      new Option("--key-separator <text>", "each line is a key, this, and a value; \\t is a tab")
        .argParser(separator("--key-separator")).conflicts("key"),
    )
    .option("--null-marker <text>", "a key or value that is just this is null, as for a tombstone")
    .option("--header <key=value>", "a header of every record; may be repeated", repeated)
    .addOption(new Option("--whole", "all the input is one record").conflicts("keySeparator"))
    .addOption(
      new Option("--from-json", "each line is a record as consume --json prints it")
        .conflicts(["key", "keySeparator", "nullMarker", "whole"]),
    )
    .addOption(
      new Option("--keep-partition", "with --from-json, write each record to the partition that its line names")
        .conflicts("partition"),
    )
    .option("--property <key=value>", "parse.key, parse.headers and the like, as in Kafka's script", repeated)
    .option("--json", "print how many records were acknowledged")
    .addHelpText("after", HELP)
    .action(async (_, options) => (await import("./produce.ts")).produce(options));
  for (const [flag, key] of Object.entries(PROPERTY_OF_FLAG)) {
    command.addOption(new Option(`--${flag} <n>`).hideHelp()).on(`option:${flag}`, (text: string) => {
      command.setOptionValue("commandProperty", repeated(`${key}=${text}`, command.getOptionValue("commandProperty")));
    });
  }
  return synonym(command, "--reader-property <key=value>", "property");
}

/** A command that runs a producer. */
export function writing(name: string): Command {
  const command = withTopics(online(name), "where to write")
    .option("--partition <n>", "write only to this one", whole("--partition"))
    .option(
      "--acks <all|1|0>",
      "who must have a record: all in sync (the default), the leader, or nobody",
      choice("--acks", ACKS),
    )
    .option("--compression <codec>", CODECS.join(", "), choice("--compression", CODECS));
  synonym(command, "--request-required-acks <acks>", "acks");
  synonym(command, "--compression-codec <codec>", "compression");
  synonym(command, "--producer-property <key=value>", "command-property");
  synonym(command, "--producer-props <key=value...>", "command-property");
  return synonym(command, "--producer.config <file>", "command-config");
}
