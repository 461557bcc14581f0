import { configureSync, getLogger, type LogRecord } from "@logtape/logtape";
import type { Settings } from "../broker/config/mod.ts";
import type { Logger } from "../host/mod.ts";
import { oneLine } from "./one_line.ts";
import { Repeats } from "./repeats.ts";

interface Event {
  readonly time: string;
  readonly level: string;
  readonly message: string;
}

const FORMATS: Record<Settings["log.format"], (event: Event) => string> = {
  text: ({ time, level, message }) => `${time} ${level.toUpperCase().padEnd(5)} ${message}`,
  json: JSON.stringify,
};

/** Writes one line to stderr for each event of `level` or worse. Call it once in a process. */
export function stderrLogger(level: Settings["log.level"], format: Settings["log.format"] = "text"): Logger {
  const repeats = new Repeats();
  const write = ({ timestamp, level, message: parts }: LogRecord) => {
    const message = level === "debug" ? parts.join("") : repeats.admit(parts.join(""), performance.now());
    if (message === undefined) return;
    const event = { time: new Date(timestamp).toISOString(), level: level === "warning" ? "warn" : level, message };
    // Its escapes are JSON's too.
    console.error(oneLine(FORMATS[format](event)));
  };
  configureSync({
    sinks: { stderr: write },
    loggers: [
      { category: "rivulet", sinks: ["stderr"], lowestLevel: level === "warn" ? "warning" : level },
      { category: ["logtape", "meta"], sinks: ["stderr"], lowestLevel: "warning" },
    ],
  });
  const logger = getLogger("rivulet");
  // Passed as a value, because LogTape takes braces in the message itself for placeholders.
  return {
    debug: (text) => logger.debug("{text}", { text }),
    info: (text) => logger.info("{text}", { text }),
    warn: (text) => logger.warn("{text}", { text }),
    error: (text) => logger.error("{text}", { text }),
  };
}
