import { BROKER_SETTINGS, namesOf, type Setting, type SettingName, SETTINGS, type Settings } from "./settings.ts";
import { type Assignment, Rank, refusal } from "./sources.ts";
import { parseValue } from "./values.ts";

type Choice = Assignment & { readonly value: unknown };

/** What the operator gave at start-up: for each setting, its assignments and which of them prevails. */
export class Given {
  /** Weakest first. */
  readonly #choices = new Map<SettingName, Choice[]>();
  /** What was given under `listener.name.NAME.`, by name. */
  readonly #listeners = new Map<string, Given>();

  constructor(readonly notices: string[] = []) {}

  addForListener(listener: string, setting: Setting, assignment: Assignment): void {
    const own = this.#listeners.get(listenerKey(listener)) ?? new Given(this.notices);
    this.#listeners.set(listenerKey(listener), own);
    own.add(setting, assignment);
  }

  /** The settings as one listener sees them: its own beat the general ones, whatever their source. */
  forListener(listener: string): Given {
    const own = this.#listeners.get(listenerKey(listener));
    if (!own) return this;
    const view = new Given(this.notices);
    for (const [name, choices] of [...this.#choices, ...own.#choices]) view.#choices.set(name, choices);
    return view;
  }

  /**
   * Refuses settings for a listener that does not exist, since a mistyped name would leave the intended one
   * unprotected.
   */
  refuseOtherListeners(names: readonly string[]): void {
    for (const [key, own] of this.#listeners) {
      if (names.some((name) => listenerKey(name) === key)) continue;
      own.refuse(own.#choices.keys().next().value!, `no listener is named ${key}; use the names in listeners`);
    }
  }

  /** Assignments must come weakest first. */
  add(setting: Setting, assignment: Assignment): void {
    // Kafka's way of writing that a host is not set.
    if (assignment.text === "" && assignment.key.endsWith("host.name")) return;
    const parsed = parseValue(setting, assignment.key, assignment.text);
    if (parsed.problem !== undefined) {
      throw refusal(assignment, /^["']/.test(assignment.text) ? "write it without quotes" : parsed.problem);
    }
    const choice = { ...assignment, value: parsed.value };
    const earlier = this.choice(setting.name);
    const names = namesOf(setting);
    if (earlier?.rank === choice.rank && names.indexOf(earlier.key) < names.indexOf(choice.key)) {
      return this.#noteOverruled(choice, earlier);
    }
    if (earlier) this.#noteOverruled(earlier, choice);
    this.#choices.set(setting.name, [...this.#choices.get(setting.name) ?? [], choice]);
  }

  choice(name: SettingName): Choice | undefined {
    return this.#choices.get(name)?.at(-1);
  }

  rank(name: SettingName): Rank {
    return this.choice(name)?.rank ?? Rank.Default;
  }

  value<Name extends SettingName>(name: Name): Settings[Name] {
    return (this.choice(name)?.value ?? BROKER_SETTINGS.get(name)!.default) as Settings[Name];
  }

  /** What one source gave, whether or not it prevails. */
  valueFrom<Name extends SettingName>(rank: Rank, name: Name): Settings[Name] | undefined {
    return this.#choices.get(name)?.findLast((choice) => choice.rank === rank)?.value as Settings[Name] | undefined;
  }

  values(): Settings {
    return Object.fromEntries(
      SETTINGS.map(({ name, default: fallback }) => [name, this.choice(name)?.value ?? fallback]),
    ) as Settings;
  }

  /** Of two settings that say the same thing, the one from the higher source. `preferred` wins a tie. */
  stronger<Name extends SettingName>(preferred: Name, other: Name): Name {
    if (this.rank(other) > this.rank(preferred)) return other;
    if (this.choice(other)) this.#noteOverruled(this.choice(other)!, this.choice(preferred)!);
    return preferred;
  }

  /** Refuses a setting that was given. */
  refuse(name: SettingName, problem: string): never {
    throw refusal(this.choice(name)!, problem);
  }

  /** One source overriding another is intended. A source that contradicts itself may be a mistake. */
  #noteOverruled(loser: Choice, winner: Choice): void {
    if (loser.rank !== winner.rank || JSON.stringify(loser.value) === JSON.stringify(winner.value)) return;
    this.notices.push(`${loser.origin}: Ignoring ${loser.key}, because ${winner.key} (${winner.origin}) overrides it`);
  }
}

/** The name of a variable cannot tell these characters apart. */
function listenerKey(name: string): string {
  return name.toUpperCase().replace(/[.-]/g, "_");
}
