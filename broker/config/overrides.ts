/** Checks the values that admin clients send, and gives the text in which they are stored. */
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { BROKER_SETTINGS, isAlterable, type Setting, TOPIC_SETTINGS } from "./settings.ts";
import { didYouMean } from "./suggest.ts";
import { checkThrottledRate, checkThrottledReplicas, THROTTLED_RATES, THROTTLED_REPLICAS } from "./throttles.ts";
import { formatValue, parseValue, showAssignment } from "./values.ts";

/** For a new topic. As in Kafka, the last of two entries with one name prevails. */
export function checkTopicOverrides(
  entries: readonly { name: string; value: string | null }[],
): Record<string, string> {
  return Object.fromEntries(entries.map(({ name, value }) => {
    if (value === null) throw new KafkaError(ErrorCode.InvalidConfig, `${quote(name)} needs a value, not null`);
    return [name, checkTopicOverride(name, value)];
  }));
}

export function checkTopicOverride(name: string, text: string): string {
  if (THROTTLED_REPLICAS.includes(name)) return checkThrottledReplicas(name, text);
  const setting = TOPIC_SETTINGS.get(name);
  if (setting) return checkValue(setting, name, text, ErrorCode.InvalidConfig);
  const hint = didYouMean(
    { name, text, synonym: BROKER_SETTINGS.get(name)?.topic ?? name.replace(/^log\./, "") },
    TOPIC_SETTINGS.keys(),
  );
  throw new KafkaError(ErrorCode.InvalidConfig, `There is no topic config ${quote(name)}${hint}`);
}

/** Kafka reports these faults as INVALID_REQUEST, where a topic's are INVALID_CONFIG. */
export function checkBrokerOverride(name: string, text: string): string {
  if (THROTTLED_RATES.includes(name)) return checkThrottledRate(name, text);
  const setting = BROKER_SETTINGS.get(name);
  if (!setting) {
    const hint = didYouMean({ name, text, synonym: TOPIC_SETTINGS.get(name)?.name }, BROKER_SETTINGS.keys());
    throw new KafkaError(ErrorCode.InvalidRequest, `Rivulet has no broker config ${quote(name)}${hint}`);
  }
  if (!isAlterable(setting) || name !== setting.name) {
    const remedy = isAlterable(setting) ? `alter ${inOwnUnit(setting, name, text)}` : "set it at start-up";
    throw new KafkaError(ErrorCode.InvalidRequest, `Cannot alter ${name} while the broker runs; ${remedy} instead`);
  }
  return checkValue(setting, name, text, ErrorCode.InvalidRequest);
}

/** For a value that was given under an alias. */
function inOwnUnit(setting: Setting, alias: string, text: string): string {
  const parsed = parseValue(setting, alias, text);
  if (parsed.problem !== undefined) return setting.name;
  return `${setting.name} to ${formatValue(setting, setting.name, parsed.value)}`;
}

function checkValue(setting: Setting, name: string, text: string, code: ErrorCode): string {
  const parsed = parseValue(setting, name, text);
  if (parsed.problem === undefined) return formatValue(setting, name, parsed.value)!;
  throw new KafkaError(code, `Cannot use ${showAssignment(name, text)}: ${parsed.problem}`);
}
