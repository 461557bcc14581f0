import { type FleetStatus, type Off, type SiteStatus, urlOf } from "./api.ts";
import { count, duration, plural } from "./format.ts";
import { useParameters } from "./navigation.ts";
import { withPlurals } from "./problem.ts";
import { tableOf } from "./table.ts";
import { type Child, details, p, span, strong, summary } from "./tags.ts";
import { usePoll } from "./use_poll.ts";
import { badge, blank, facts, note, pageHeading, type Tone, whenLoaded } from "./widgets.ts";

/** Each reply costs a read of the whole topic. */
const POLL_MS = 5000;

const STATES: Record<SiteStatus["state"], [Tone, string]> = {
  silent: ["bad", "Silent"],
  critical: ["bad", "Critical"],
  warning: ["warning", "Warning"],
  unknown: ["quiet", "Unknown"],
  healthy: ["good", "Healthy"],
};

export function FleetPage(): Child {
  const polled = usePoll<FleetStatus & { state: "on" } | Off>(
    urlOf("fleet", { topic: useParameters().topic }),
    POLL_MS,
  );
  return [
    pageHeading("Fleet"),
    whenLoaded(
      polled,
      (fleet) =>
        fleet.state === "off"
          ? blank("No site reports here", "A site appears once it has a site.name and an uplink to this cluster.")
          : [
            fleet.problems.map((problem) => note(`${problem}.`)),
            fleet.sites.length > 0 && [tally(fleet.sites), siteTable(fleet.sites)],
          ],
    ),
  ];
}

function tally(sites: readonly SiteStatus[]): Child {
  const byState = Map.groupBy(sites, ({ state }) => STATES[state][1]);
  return facts(Object.fromEntries(Array.from(byState, ([state, { length }]) => [state, plural(length, "site")])));
}

function siteTable(sites: readonly SiteStatus[]): Child {
  /** What a silent site last told may no longer be so. */
  const figure = (title: string, textOf: (site: SiteStatus) => string | false) => ({
    title,
    class: "number extra",
    cell: (site: SiteStatus) => site.state !== "silent" && textOf(site) || "unknown",
  });
  const backlog = (records: number | null | undefined) => records !== null && count(records ?? null);
  return tableOf({
    noun: "sites",
    rows: sites,
    textOf: ({ name, state, version }) => `${name} ${state} ${version}`,
    columns: [
      { title: "Site", class: "name site-cell", cell: (site) => [strong(site.name), troublesOf(site)] },
      { title: "State", cell: ({ state }) => badge(...STATES[state]) },
      { title: "Heard", class: "number extra", cell: ({ ageMs }) => ageMs === null ? "unknown" : `${age(ageMs)} ago` },
      { title: "Version", class: "extra", cell: ({ version }) => version ?? "unknown" },
      figure(
        "Nodes up",
        ({ nodes }) => nodes.length > 0 && `${nodes.filter(({ state }) => state === "up").length} of ${nodes.length}`,
      ),
      figure("Disk", ({ diskUsed }) => diskUsed !== null && `${Math.floor(100 * diskUsed)}%`),
      figure("To send", ({ uplinkBacklog }) => backlog(uplinkBacklog)),
      figure("To copy", ({ downlinkBacklog }) => backlog(downlinkBacklog)),
    ],
  });
}

/** One line, which unfolds, so that an ill site does not push the others off the screen. */
function troublesOf({ state, ageMs, nodes, problems, problemCount }: SiteStatus): Child {
  const isSilent = state === "silent";
  const silence = isSilent && p({ class: "muted" }, `Not heard for ${age(ageMs!)}. Check its power and its link.`);
  if (problems.length === 0) return silence;
  const down = nodes.filter(({ state }) => state === "down").length;
  const worst = down > 0 ? `${down} of ${plural(nodes.length, "node")} down` : withPlurals(problems[0].summary);
  const unsent = problemCount - problems.length;
  return [
    silence,
    details(
      summary({ class: "muted" }, isSilent ? `Before that: ${worst}` : worst),
      problems.map((it) => p(withPlurals(it.summary), ". ", span({ class: "muted" }, `${it.nextStep}.`))),
      unsent > 0 && p(`Its own console lists ${unsent} more.`),
    ),
  ];
}

function age(ms: number): string {
  return ms < 60_000 ? `${Math.floor(ms / 1000)} s` : duration(ms);
}
