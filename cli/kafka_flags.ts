/** What to do in place of the flags of Kafka's scripts that Rivulet lacks. */

const asProperty = (key: string) => `pass --producer-property ${key}=N`;

/** Each row has the start of a command, flags, and their remedy. */
const REPLACEMENTS: readonly (readonly [command: string, flags: string, remedy: string])[] = [
  ["", "--bootstrap-controller", "name any broker with --bootstrap-server"],
  ["", "--password", "other users could read it there, so set RIVULET_PASSWORD"],
  ["serve", "-daemon", "run it as a service, as docs/install.md shows"],
  ["topics describe", "--under-min-isr-partitions --at-min-isr-partitions", "rivulet cluster status shows those"],
  ["topics describe", "--topics-with-overrides", "the settings that a topic overrides are always shown"],
  ["topics offsets", "--topic-partitions", "name the topics, and pass --partition 0,1"],
  ["produce", "--sync", "leave it out, since the exit code is 0 only when everything was acknowledged"],
  ["produce", "--batch-size --max-partition-memory-bytes", asProperty("batch.size")],
  ["produce", "--timeout", asProperty("linger.ms")],
  ["produce", "--message-send-max-retries --request-timeout-ms", asProperty("delivery.timeout.ms")],
  ["consume", "--include --whitelist", "name the topics, as with $(rivulet topics list --names | grep PATTERN)"],
  ["consume", "--formatter --key-deserializer --value-deserializer", "choose the format with --print or --json"],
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
  ["perf produce", "--payload-file", "give --record-size, or time rivulet produce --file"],
];

export function replacementFor(path: string, flag: string): string | undefined {
  return REPLACEMENTS.find(([command, flags]) =>
    path.startsWith(`rivulet ${command}`) && flags.split(" ").includes(flag)
  )
    ?.[2];
}
