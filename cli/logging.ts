import { configureSync, getLogger, type LogRecord } from "@logtape/logtape";
import type { Settings } from "../broker/config/mod.ts";
import type { Logger } from "../host/mod.ts";
import { oneLine } from "./one_line.ts";

/** Writes one line to stderr for each event of `level` or worse. Call it once in a process. */
export function stderrLogger(level: Settings["log.level"]): Logger {
  configureSync({
    sinks: { stderr: (record) => console.error(format(record)) },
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

function format({ timestamp, level, message }: LogRecord): string {
  const label = level === "warning" ? "WARN" : level.toUpperCase();
  return `${new Date(timestamp).toISOString()} ${label.padEnd(5)} ${oneLine(message.join(""))}`;
}
