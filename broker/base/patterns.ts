import type { RE2JS } from "re2js";
import { messageOf } from "../../host/mod.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";

const MAX_PATTERN_LENGTH = 2000;
/** Counted repetitions are written out, so a short pattern can make a huge program. */
const MAX_INSTRUCTIONS = 10_000;

/** A program's cache of states grows to 8 MiB, so only one is kept. Try all names on one pattern before the next. */
let latest: RE2JS | undefined;

/** A test of whole names against a client's pattern. RE2 is Kafka's dialect, and no pattern can make it backtrack. */
export async function compilePattern(pattern: string): Promise<(name: string) => boolean> {
  const { RE2JS } = await import("re2js");
  const program = () => latest?.pattern() === pattern ? latest : latest = RE2JS.compile(pattern);
  try {
    if (pattern.length > MAX_PATTERN_LENGTH) throw new Error(`it has more than ${MAX_PATTERN_LENGTH} characters`);
    if (program().programSize() > MAX_INSTRUCTIONS) throw new Error("its repetitions make it too large");
    return (name) => program().matches(name);
  } catch (error) {
    latest = undefined;
    throw new KafkaError(
      ErrorCode.InvalidRegularExpression,
      `${quote(pattern)} is not a valid regular expression: ${quote(messageOf(error))}`,
    );
  }
}
