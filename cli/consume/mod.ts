import { type Command, Option } from "commander";
import { FIELDS, ISOLATION_LEVELS } from "../choices.ts";
import { online, repeated, synonym, withTopics } from "../options.ts";
import { choice, refuseValue, separator, time, whole } from "../values.ts";

const HELP = `
Starts at the end unless told otherwise, and waits for more until Ctrl-C. A group
goes on where it stopped, and commits only what has been written out. Records are
written byte for byte, but on a terminal control characters are escaped.

Examples:
  rivulet consume orders --from-beginning
  rivulet consume orders --time 15m --exit-at-end --print timestamp,key,value
  rivulet consume orders --partition 0 --offset -10 --json
  rivulet consume orders --group billing --from-beginning --max-messages 100`;

/** The classes with which Kafka's script prints records as they are, which is what happens here anyway. */
const PLAIN_CLASSES = {
  "--formatter": /\.DefaultMessageFormatter$/,
  "--key-deserializer": /\.StringDeserializer$/,
  "--value-deserializer": /\.StringDeserializer$/,
};

export function consumeCommand(): Command {
  const offset = (text: string) =>
    text === "earliest" || text === "latest"
      ? text
      : whole("--offset", Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER)(text);
  const command = reading("consume")
    .description("Print the records of topics, one on each line")
    .option("--from-beginning", "start at the oldest record; in a group, where it has no commit")
    .addOption(
      new Option("--offset <n>", "start there, or that far before the end if negative; or earliest or latest")
        .argParser(offset).conflicts(["fromBeginning", "group"]),
    )
    .addOption(
      new Option("--time <time>", "start at a time like 2030-01-31T08:00:00Z, or an age like 15m")
        .argParser(time("--time")).conflicts(["fromBeginning", "offset", "group"]),
    )
    .option("--max-messages <n>", "stop after this many", whole("--max-messages", 1, Number.MAX_SAFE_INTEGER))
    .option("--exit-at-end", "stop at what was the end when reading began")
    .option("--timeout-ms <ms>", "stop when no record has come for this long", whole("--timeout-ms"))
    .option(
      "--print <field,...>",
      `any of ${FIELDS.join(", ")} (default: value)`,
      (text) => text.split(",").map((field) => choice("--print", FIELDS)(field.trim())),
    )
    .option(
      "--key-separator <text>",
      "what comes between fields (default: a tab); without --print, shows the key too",
      separator("--key-separator"),
    )
    .option("--property <key=value>", "print.key and the like, as in Kafka's script", repeated)
    .addOption(
      new Option("--json", "print each record as JSON, in base64 if it is not text").conflicts([
        "print",
        "keySeparator",
      ]),
    )
    .addHelpText("after", HELP)
    .action(async (_, options) => (await import("./consume.ts")).consume(options));
  for (const [flag, plain] of Object.entries(PLAIN_CLASSES)) {
    const check = (text: string) =>
      plain.test(text) || refuseValue(flag, text, "no Java class is run, so choose the format with --print or --json");
    command.addOption(new Option(`${flag} <class>`).hideHelp().argParser(check));
  }
  return synonym(command, "--formatter-property <key=value>", "property");
}

/** A command that runs a consumer. */
export function reading(name: string): Command {
  const command = withTopics(online(name), "what to read")
    .option("--group <id>", "share the partitions with this group's members, and commit")
    .addOption(new Option("--partition <n>", "read only this one").argParser(whole("--partition")).conflicts("group"))
    .option(
      "--isolation-level <level>",
      "read_committed (the default), or read_uncommitted to see open and aborted transactions",
      choice("--isolation-level", ISOLATION_LEVELS),
    );
  synonym(command, "--consumer-property <key=value>", "command-property");
  return synonym(command, "--consumer.config <file>", "command-config");
}
