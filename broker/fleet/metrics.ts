import { Exposition } from "../status/metrics/exposition.ts";
import { type FleetStatus, SITE_STATES, type SiteStatus } from "./judge.ts";

/** In Prometheus's text format. The id is a label too, since two sites of one name would otherwise spoil the scrape. */
export function fleetMetrics({ needsAttention, sites }: FleetStatus): string {
  const out = new Exposition();
  const labelsOf = ({ name, id }: SiteStatus) => ({ site: name, id: id ?? "" });
  const ofEach = (name: string, help: string, valueOf: (site: SiteStatus) => number | boolean | null | undefined) =>
    out.gauge(name, help, sites.map((site) => [labelsOf(site), valueOf(site) ?? undefined]));
  /** What a silent site last told may no longer be so. */
  const ofHeard: typeof ofEach = (name, help, valueOf) =>
    ofEach(name, help, (site) => site.state === "silent" ? undefined : valueOf(site));

  out.gauge("rivulet_fleet_healthy", "Whether nothing needs attention.", !needsAttention);
  out.gauge(
    "rivulet_fleet_sites",
    "Sites in each state.",
    SITE_STATES.map((state) => [{ state }, sites.filter((site) => site.state === state).length]),
  );
  out.gauge(
    "rivulet_fleet_site_info",
    "Each site's state and version.",
    sites.map((site) => [{ ...labelsOf(site), state: site.state, version: printable(site.version ?? "") }, 1]),
  );
  ofEach("rivulet_fleet_site_healthy", "Whether it is heard and has no problem.", ({ state }) => state === "healthy");
  ofEach(
    "rivulet_fleet_site_heartbeat_age_seconds",
    "Time since its last heartbeat arrived.",
    ({ ageMs }) => ageMs === null ? null : ageMs / 1000,
  );
  ofHeard("rivulet_fleet_site_problems", "Entries in its list of problems.", ({ problemCount }) => problemCount);
  ofHeard("rivulet_fleet_site_nodes", "Its nodes.", ({ nodes }) => nodes.length || null);
  ofHeard("rivulet_fleet_site_nodes_up", "Those that are up.", (site) => site.nodes.length > 0 ? nodesUp(site) : null);
  ofHeard("rivulet_fleet_site_disk_used_ratio", "How full its fullest disk is.", ({ diskUsed }) => diskUsed);
  ofHeard("rivulet_fleet_site_uplink_backlog_records", "Offsets that wait to go up.", (site) => site.uplinkBacklog);
  ofHeard(
    "rivulet_fleet_site_downlink_backlog_records",
    "Offsets that wait to come down.",
    (site) => site.downlinkBacklog,
  );
  return out.text;
}

export function nodesUp({ nodes }: SiteStatus): number {
  return nodes.filter(({ state }) => state === "up").length;
}

/** The format has no escape for a terminal's control characters. */
function printable(text: string): string {
  return text.replace(/[^ -~]/g, "?");
}
