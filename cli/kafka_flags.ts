/** The flags of Kafka's scripts that Rivulet's commands have no use for: they are passed over, or have a replacement. */
import { type Command, Option } from "commander";
import { note } from "./print.ts";

/** Each row has the start of a command, flags, and why they change nothing. Those that take a value end in `=`. */
const IGNORED: readonly (readonly [command: string, flags: string, reason: string])[] = [
  ["consume", "--new-consumer", "there is only one consumer"],
  ["consume", "--skip-message-on-error", "every record can be printed"],
  ["groups", "--new-consumer", "there is only one consumer"],
  ["groups", "--timeout=", "the command does not wait for the group"],
  ["produce", "--new-producer", "there is only one producer"],
  ["produce", "--sync", "the exit code is 0 only when everything was acknowledged"],
  [
    "produce",
    "--message-send-max-retries= --retry-backoff-ms= --request-timeout-ms= --max-block-ms=",
    "a record is retried for as long as the property delivery.timeout.ms says",
  ],
  ["produce", "--max-memory-bytes= --socket-buffer-size= --metadata-expiry-ms=", "the producer sees to that itself"],
  ["topics create", "--disable-rack-aware", "the broker places the replicas"],
  ["topics offsets", "--max-wait-ms= --offsets=", "each partition has one answer, which comes at once"],
  ["perf", "--print-metrics", "the result has all that is measured"],
  ["perf consume", "--new-consumer", "there is only one consumer"],
  ["perf consume", "--threads= --num-fetch-threads=", "one consumer reads, as in Kafka's script"],
  ["perf consume", "--fetch-size= --socket-buffer-size=", "the consumer sizes its fetches itself"],
  ["perf consume", "--hide-header --date-format=", "the result is not in Kafka's format; a script should read --json"],
];

/** Each row has the start of a command, flags, and their remedy. */
const REPLACEMENTS: readonly (readonly [command: string, flags: string, remedy: string])[] = [
  ["", "--bootstrap-controller", "name any broker with --bootstrap-server"],
  ["", "--password", "other users could read it there, so set RIVULET_PASSWORD"],
  ["serve", "-daemon", "run it as a service, as docs/install.md shows"],
  ["topics describe", "--under-min-isr-partitions --at-min-isr-partitions", "rivulet cluster status shows those"],
  ["topics describe", "--topics-with-overrides", "the settings that a topic overrides are always shown"],
  ["topics offsets", "--topic-partitions", "name the topics, and pass --partition 0,1"],
  ["consume", "--include --whitelist", "name the topics, as with $(rivulet topics list --names | grep PATTERN)"],
  ["groups list", "--state --type", "the list always has each group's state and protocol"],
  ["groups reset-offsets", "--all-groups", "run this for each line of rivulet groups list --names"],
  ["groups reset-offsets", "--export --from-file", "save offsets with --json, and set each with --to-offset"],
  ["configs alter", "--add-config-file", "repeat --add-config for each setting"],
  ["cluster reassign", "--generate --topics-to-move-json-file", "rivulet cluster rebalance makes its own plan"],
  ["cluster reassign", "--replica-alter-log-dirs-throttle", "leave it out, since no replica moves between directories"],
  ["cluster decommission", "--id", "give the node's id as the argument"],
  ["acls add", "--idempotent", "leave it out, since Write on a topic allows that"],
  ["acls list", "--resource-pattern-type", "leave it out, since the list has every ACL that applies to a name"],
  ["dump-log", "--offsets-decoder --transaction-log-decoder", "--print-data-log shows the records undecoded"],
  ["perf produce", "--warmup-records", "run it once to warm up, and again to measure"],
  ["perf produce", "--transactional-id --transaction-duration-ms", "for transactions, use Kafka's own script"],
  ["perf consume", "--include", "name the topics"],
  [
    "perf produce",
    "--payload-file --payload-delimiter --payload-monotonic",
    "give --record-size, or time rivulet produce --file",
  ],
];

/** Help leaves them out. One that is given says that it has no effect. */
export function acceptKafkaFlags(command: Command, path = command.name()): void {
  for (const child of command.commands) acceptKafkaFlags(child, `${path} ${child.name()}`);
  if (command.commands.length > 0) return;
  for (const [, flags, reason] of IGNORED.filter(([start]) => path.startsWith(`rivulet ${start}`))) {
    for (const flag of flags.split(" ")) {
      const option = new Option(flag.replace("=", " <value>")).hideHelp();
      command.addOption(option).on(`option:${option.name()}`, () => note(`Ignoring ${option.long}: ${reason}`));
    }
  }
}

export function replacementFor(path: string, flag: string): string | undefined {
  return REPLACEMENTS.find(([command, flags]) =>
    path.startsWith(`rivulet ${command}`) && flags.split(" ").includes(flag)
  )
    ?.[2];
}
