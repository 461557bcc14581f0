import { type FleetStatus, SITE_STATES, type SiteStatus } from "../../broker/fleet/judge.ts";
import { nodesUp } from "../../broker/fleet/metrics.ts";
import { rowsAsTable } from "../print.ts";
import { age, count } from "../wording.ts";

export function describeFleet({ sites, problems, isTimeKnown, ignoredRecords }: FleetStatus, topic: string): string[] {
  const namesakes = Map.groupBy(sites, ({ name }) => name);
  const labelOf = ({ name, id }: SiteStatus) => namesakes.get(name)!.length > 1 ? `${name}@${id}` : name;
  const tally = SITE_STATES.flatMap((state) => {
    const { length } = sites.filter((site) => site.state === state);
    return length > 0 ? [`${length} ${state}`] : [];
  });
  const isTimed = sites.some(({ ageMs }) => ageMs !== null);
  const sections = [
    sites.length > 0 ? [`${count(sites.length, "site")}: ${tally.join(", ")}.`] : [],
    problems.map((problem) => `${problem}.`),
    sites.flatMap((site) => troublesOf(site, labelOf(site))),
    sites.length > 0 ? rowsAsTable(sites.map((site) => ({ site: labelOf(site), ...rowOf(site) }))) : [],
    isTimed && !isTimeKnown
      ? [`Ages count up to the newest heartbeat, since ${topic} could not be written to for the centre's time.`]
      : [],
    ignoredRecords > 0 ? [`Passed over in ${topic}: ${count(ignoredRecords, "record")} that no site wrote.`] : [],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines) => ["", ...lines]).slice(1);
}

function troublesOf({ name, state, ageMs, problems, problemCount }: SiteStatus, label: string): string[] {
  const isSilent = state === "silent";
  if (!isSilent && problemCount === 0) return [];
  const entry = (summary: string, nextStep: string) => [`  - ${summary}`, `    Next: ${nextStep}`];
  const unsent = problemCount - problems.length;
  return [
    `${label}:`,
    ...isSilent
      ? entry(
        `Not heard for ${age(ageMs!)}`,
        `Check its power and its link; if it has closed or been renamed, run rivulet fleet forget ${name}`,
      )
      : [],
    ...problems.flatMap(({ summary, nextStep }) =>
      isSilent ? [`  - Before that: ${summary}`] : entry(summary, nextStep)
    ),
    ...unsent > 0 ? [`  - and ${unsent} more, which rivulet cluster status lists at the site`] : [],
  ];
}

function rowOf(site: SiteStatus): object {
  const { state, ageMs, version, nodes, diskUsed, problemCount } = site;
  const backlogOf = (records: number | null | undefined) => records === null ? "unknown" : records;
  const figures = {
    nodes: nodes.length > 0 ? `${nodesUp(site)}/${nodes.length}` : "unknown",
    disk: diskUsed === null ? "unknown" : `${Math.floor(100 * diskUsed)}%`,
    upBacklog: backlogOf(site.uplinkBacklog),
    downBacklog: backlogOf(site.downlinkBacklog),
    problems: problemCount,
  };
  const unknown = Object.fromEntries(Object.keys(figures).map((key) => [key, "unknown"]));
  return {
    state,
    heard: ageMs === null ? "unknown" : `${age(ageMs)} ago`,
    version,
    ...state === "silent" ? unknown : figures,
  };
}
