import { type Command, Option } from "commander";
import { examples, online, repeated, withTopics } from "../options.ts";

const HELP = `
Records keep their offsets. Run it again to catch up, or after it was stopped.
A topic that has records of its own here is left alone.

Exits with 0 if all was copied, with 2 if it names something that was not, and
with 1 if it failed.
${
  examples(
    "rivulet import --from old:9092",
    "rivulet import --from old:9093 --from-config client.properties orders prices --group billing",
  )
}`;

export function importCommand(): Command {
  const source = (flags: string, description: string) => new Option(flags, description).helpGroup("Source:");
  return withTopics(online("import"), "the topics to copy (default: all that do not start with __)")
    .description("Copy topics, their records and group offsets from a Kafka")
    .option("--group <id>", "copy only this group's offsets; may be repeated (default: all groups)", repeated)
    .addOption(new Option("--no-groups", "copy no offsets").conflicts("group"))
    .option("--json", "print the outcome as JSON")
    .addOption(source("--from <host:port,...>", "some of its brokers").makeOptionMandatory())
    .addOption(source("--from-user <name>", "log in, with the password in RIVULET_FROM_PASSWORD"))
    .addOption(source("--from-tls", "encrypt the connection"))
    .addOption(source("--from-ca-file <pem>", "encrypt, and trust this certificate"))
    .addOption(source("--from-config <file>", "a Kafka client's properties, for TLS and SASL"))
    .addHelpText("after", HELP)
    .action(async (_, options) => await (await import("./import.ts")).importFrom(options));
}
