/** `deno run -A scripts/settings_page.ts` rewrites the tables in docs/configuration.md from the table of settings. */
import { GROUP_CONFIGS } from "../broker/config/group_configs.ts";
import { namesOf, type Setting, SETTINGS, TOPIC_SETTINGS } from "../broker/config/settings.ts";
import { formatValue } from "../broker/config/values.ts";

export const PAGE = new URL("../docs/configuration.md", import.meta.url);

const code = (text: string) => `\`${text}\``;

/** A range is enough to show that a setting takes a whole number. */
const inBrief = (accepts: string) =>
  accepts.replace(/^a (?:64-bit )?whole number from (-?\d+) up/, "$1 or more").replace(/^a whole number from /, "");

function details(setting: Setting): string[] {
  const fallback = formatValue(setting, setting.name, setting.default);
  return [
    setting.isTopicOnly ? "none" : namesOf(setting).map(code).join("<br>"),
    fallback === null ? "unset" : code(fallback),
    inBrief(setting.type.accepts),
    setting.description,
  ];
}

function topicTable(lastHeading: string, includes: (setting: Setting) => boolean): string[][] {
  return [
    ["On a topic", "On the broker", "Default", "Accepts", lastHeading],
    ...TOPIC_SETTINGS.values().filter(includes).map((setting) => [code(setting.topic!), ...details(setting)]),
  ];
}

const TABLES: Record<string, string[][]> = {
  "group configs": [
    ["On a group", "Default", "Accepts", "Meaning"],
    ...GROUP_CONFIGS.entries().map(([name, config]) => [
      code(name),
      "setting" in config ? code(config.setting) : config.default === "" ? "empty" : code(String(config.default)),
      "setting" in config ? `${code(config.min)} to ${code(config.max)}` : inBrief(config.type.accepts),
      config.description,
    ]),
  ],
  "broker settings": [
    ["Setting", "Default", "Accepts", "Meaning"],
    ...SETTINGS.filter(({ topic }) => !topic).map(details),
  ],
  "topic settings": topicTable("Meaning", ({ hasNoEffect }) => !hasNoEffect),
  "topic settings without effect": topicTable("Why", ({ hasNoEffect }) => !!hasNoEffect),
};

/** `page` with each table put between its two marks. */
export function withCurrentTables(page: string): string {
  for (const [title, [heading, ...rows]] of Object.entries(TABLES)) {
    const [before, rest] = page.split(`<!-- generated: ${title} -->\n`);
    const after = rest.slice(rest.indexOf("<!-- end -->"));
    const lines = [heading, heading.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |\n`);
    page = `${before}<!-- generated: ${title} -->\n<!-- deno-fmt-ignore -->\n${lines.join("")}\n${after}`;
  }
  return page;
}

if (import.meta.main) await Deno.writeTextFile(PAGE, withCurrentTables(await Deno.readTextFile(PAGE)));
