/** Fills in `{site}`, so that one file of settings serves a whole fleet. */
import type { Given } from "./given.ts";
import type { SettingName, Settings } from "./settings.ts";

const PLACEHOLDER = "{site}";
const LIKE_PLACEHOLDER = /\$?\{site[^}]*\}/gi;
/** Each holds either text, or a list of regular expressions. */
const WITH_PLACEHOLDER = [
  "uplink.topics",
  "downlink.topics",
  "uplink.topic.prefix",
  "uplink.sasl.username",
] as const satisfies SettingName[];

type Filled = Pick<Settings, typeof WITH_PLACEHOLDER[number]>;

/** The cluster's name does not stand in for a missing `site.name`, since many sites may call their cluster alike. */
export function withSiteName(given: Given): Filled {
  const siteName = given.value("site.name");
  const filled = WITH_PLACEHOLDER.map((name) => {
    const value = given.value(name);
    const found = [value].flat().flatMap((text) => text?.match(LIKE_PLACEHOLDER) ?? []);
    if (found.length === 0) return [name, value];
    const misspelt = found.find((text) => text !== PLACEHOLDER);
    if (misspelt) return given.refuse(name, `write ${PLACEHOLDER} for the site's name, not ${misspelt}`);
    if (siteName === null) return given.refuse(name, `set site.name too, which ${PLACEHOLDER} stands for`);
    if (typeof value === "string") return [name, value.replaceAll(PLACEHOLDER, siteName)];
    // The dot is the only character of a name that means something in a pattern.
    return [name, value!.map((pattern) => pattern.replaceAll(PLACEHOLDER, siteName.replaceAll(".", "\\.")))];
  });
  return Object.fromEntries(filled);
}

/** What the site is called in the path header and the metrics. */
export function siteNameOf(settings: Settings): string | null {
  return settings["site.name"] ?? settings["cluster"];
}
