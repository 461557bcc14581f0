/** Parses settings' values from text, and formats them as text. */
import { type Address, formatAddress } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { LONG_MAX } from "../../protocol/schema.ts";
import type { Setting } from "./settings.ts";
import { remedyForUnit } from "./units.ts";
import { type AddressCount, ConfigType, type ListenerUrl } from "./value_types.ts";

export const LONG_MAX_TEXT = "9223372036854775807";

type Parsed = { readonly value: unknown; readonly problem?: never } | { readonly problem: string };

/** Parses `text`, which is in the unit of `name`, to a value in the unit of the setting itself. */
export function parseValue(setting: Setting, name: string, text: string): Parsed {
  const { data, error } = setting.type.schema.safeParse(text.trim());
  if (error) return { problem: remedyForUnit(name, text) ?? error.issues[0].message };
  const factor = setting.aliases?.[name] ?? 1;
  return { value: typeof data === "number" && data > 0 ? Math.min(data * factor, LONG_MAX) : data };
}

/** The text of `value` in the unit of `name`, or null if it is not a whole number of those. */
export function formatValue(setting: Setting, name: string, value: unknown): string | null {
  if (value === null) return null;
  if (Array.isArray(value)) return value.map(formatItem).join(setting.type.code === ConfigType.List ? "," : ";");
  if (typeof value !== "number" || value < 0 || setting.type.code === ConfigType.Double) return String(value);
  const count = value / (setting.aliases?.[name] ?? 1);
  if (count === LONG_MAX) return LONG_MAX_TEXT;
  return Number.isInteger(count) ? String(count) : null;
}

function formatItem(item: string | Address | AddressCount | ListenerUrl): string {
  if (typeof item === "string") return item;
  if ("count" in item) return formatAddress({ host: item.host, port: item.count });
  return "name" in item ? `${item.name}://${formatAddress(item)}` : formatAddress(item);
}

/** For messages. A value that has swallowed the next line, or a URL with a password, may hold a secret. */
export function showAssignment(name: string, text: string): string {
  const mayBeSecret = /[=@]|password|secret|-----/i.test(text) || /\.(password|secret|key)$/.test(name);
  return mayBeSecret ? `the value of ${name}` : `${name}=${quote(text)}`;
}
