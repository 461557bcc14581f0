import { messageOf } from "../host/mod.ts";
import { ErrorCode, KafkaError, quote } from "../protocol/errors.ts";

const MAX_PATTERN_LENGTH = 2000;

/** A test of whole names against a client's pattern. RE2 is Kafka's dialect, and no pattern can make it backtrack. */
export async function compilePattern(pattern: string): Promise<(name: string) => boolean> {
  const { RE2JS } = await import("re2js");
  try {
    if (pattern.length > MAX_PATTERN_LENGTH) throw new Error(`it has more than ${MAX_PATTERN_LENGTH} characters`);
    const compiled = RE2JS.compile(pattern);
    return (name) => compiled.matches(name);
  } catch (error) {
    throw new KafkaError(
      ErrorCode.InvalidRegularExpression,
      `${quote(pattern)} is not a valid regular expression: ${quote(messageOf(error))}`,
    );
  }
}
