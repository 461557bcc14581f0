import type { Settings } from "../broker/config/mod.ts";
import { limitRepeats } from "../host/log_limiter.ts";
import type { Logger } from "../host/mod.ts";
import { oneLine } from "./one_line.ts";

type Level = Settings["log.level"];

interface Event {
  readonly time: string;
  readonly level: Level;
  readonly message: string;
}

const SEVERITIES: Record<Level, number> = { debug: 0, info: 1, warn: 2, error: 3 };

const FORMATS: Record<Settings["log.format"], (event: Event) => string> = {
  text: ({ time, level, message }) => `${time} ${level.toUpperCase().padEnd(5)} ${message}`,
  json: JSON.stringify,
};

/** Writes one line to stderr for each event of `lowestLevel` or worse. */
export function stderrLogger(lowestLevel: Level, format: Settings["log.format"] = "text"): Logger {
  const unlessRepeated = limitRepeats({ monotonicMs: () => performance.now() });
  const writerFor = (level: Level) => (text: string) => {
    if (SEVERITIES[level] < SEVERITIES[lowestLevel]) return;
    const message = level === "debug" ? text : unlessRepeated(text);
    if (message === undefined) return;
    // The escapes that `oneLine` writes are valid in JSON too.
    console.error(oneLine(FORMATS[format]({ time: new Date().toISOString(), level, message })));
  };
  return {
    debug: writerFor("debug"),
    info: writerFor("info"),
    warn: writerFor("warn"),
    error: writerFor("error"),
    setLevel: (level) => void (lowestLevel = level),
  };
}
