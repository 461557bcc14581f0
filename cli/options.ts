/** The options that many commands share. This loads with every start, so it imports nothing of the broker. */
import { Command, Option } from "commander";
import { StartupError } from "../host/mod.ts";

export interface ConnectionOptions {
  readonly bootstrapServer?: string;
  readonly brokerList?: string;
  readonly commandConfig?: string;
  /** `key=value`, each of which beats the file. */
  readonly commandProperty?: readonly string[];
  readonly user?: string;
  readonly tls?: boolean;
  readonly caFile?: string;
}

export interface OutputOptions {
  readonly json?: boolean;
}

export interface TopicOptions {
  readonly topic?: readonly string[];
}

export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** A command that talks to a running broker. */
export function online(name: string): Command {
  const connection = (flags: string, description: string) => new Option(flags, description).helpGroup("Connection:");
  return new Command(name)
    .addOption(connection("--bootstrap-server <host:port,...>", "some brokers (default: 127.0.0.1:9092)"))
    .addOption(new Option("--broker-list <host:port,...>").hideHelp())
    .addOption(
      connection(
        "--user <name>",
        "log in, with the password in RIVULET_PASSWORD (default: admin, if RIVULET_ADMIN_PASSWORD is set)",
      ),
    )
    .addOption(connection("--tls", "encrypt the connection"))
    .addOption(connection("--ca-file <pem>", "encrypt, and trust this certificate"))
    .addOption(connection("--command-config <file>", "a Kafka client's properties, for TLS and SASL"))
    .addOption(connection("--command-property <key=value>", "one such property; may be repeated").argParser(repeated))
    .addOption(
      new Option("--zookeeper <hosts>").hideHelp().argParser(() => {
        throw new StartupError("--zookeeper: There is no ZooKeeper; name a broker with --bootstrap-server");
      }),
    );
}

/** Topics are named as arguments, or as Kafka's scripts have it. */
export function withTopics(command: Command, description: string): Command {
  return command
    .argument("[topic...]", description)
    .option("--topic <name>", "the same as the argument", repeated)
    .hook(
      "preAction",
      () => void command.setOptionValue("topic", [...new Set([...command.opts().topic ?? [], ...command.args])]),
    );
}

/** Another name for an option, which help leaves out. */
export function synonym(command: Command, flags: string, original: string): Command {
  const option = new Option(flags).hideHelp();
  return command.addOption(option).on(`option:${option.name()}`, (text?: string) => {
    const meant = command.options.find((option) => option.name() === original)!;
    const key = meant.attributeName();
    command.setOptionValue(key, meant.parseArg?.(text!, command.getOptionValue(key)) ?? text ?? true);
  });
}

/** For a command that lists things. */
export function withNames(command: Command): Command {
  return command
    .option("--json", "print JSON")
    .addOption(new Option("--names", "print only their names, one on each line").conflicts("json"));
}

/** Accepts flags by which Kafka's scripts ask for what happens anyway. Help leaves them out. */
export function withNoOps(command: Command, ...flags: string[]): Command {
  return flags.reduce((command, flag) => command.addOption(new Option(flag).hideHelp()), command);
}

export function withConsent(command: Command): Command {
  return synonym(command.option("--yes", "do not ask"), "--force", "yes");
}

/** A command for the data directory of a node that is stopped. */
export function offline(name: string): Command {
  return new Command(name)
    .argument("[server.properties]", "the file that the node is started with")
    .option("--data-dir <dir>", "the node's data (default: RIVULET_DATA_DIR, the file's, or ./data)");
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

/** A command that asks a node by its HTTP port. */
export function overHttp(name: string): Command {
  return online(name).addOption(
    new Option("--url <url>", "a node's HTTP port, if it is not 1010 below the Kafka port").conflicts(
      "bootstrapServer",
    ),
  );
}
