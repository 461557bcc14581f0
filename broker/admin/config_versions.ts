import { BROKER_SETTINGS, TOPIC_SETTINGS } from "../config/settings.ts";
import { isThrottle } from "../config/throttles.ts";
import { formatValue } from "../config/values.ts";
import { type Image, requireVersion } from "../metadata/image.ts";

/** Refuses overrides, of a topic or a broker, that a leader of an older release would ignore. Null deletes one. */
export function requireEnforceable(image: Image, overrides: Readonly<Record<string, string | null>>): void {
  for (const [name, text] of Object.entries(overrides)) {
    if (!text) continue;
    if (isThrottle(name)) requireVersion(image, 2, "A throttle");
    const setting = TOPIC_SETTINGS.get(name) ?? BROKER_SETTINGS.get(name);
    // 0.1.0 takes only -1 for no limit. It would pass over another, and delete records by the broker's limit.
    if (setting?.name === "log.retention.bytes" && Number(text) < -1) requireVersion(image, 2, `${name}=${text}`);
    if (!setting?.enforcedSince || text === formatValue(setting, name, setting.default)) continue;
    requireVersion(image, setting.enforcedSince, `${name}=${text}`);
  }
}
