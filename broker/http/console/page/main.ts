/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
import { render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type ClusterStatus, type Identity, urlOf, type Vitals } from "./api.ts";
import { useArrival } from "./arrival.ts";
import { FleetPage } from "./fleet.ts";
import { GroupPage } from "./group.ts";
import { GroupsPage } from "./groups.ts";
import { healthOf, healthStrip } from "./health.ts";
import { Overview } from "./overview.ts";
import { linkTo, usePath } from "./navigation.ts";
import { a, type Child, div, header, img, main, span, strong, view } from "./tags.ts";
import { useThroughput } from "./throughput.ts";
import { TopicPage } from "./topic.ts";
import { Topics } from "./topics.ts";
import { usePoll } from "./use_poll.ts";
import { tabs } from "./widgets.ts";

const POLL_MS = 2000;
const IDENTITY_POLL_MS = 10_000;
const TITLES: Partial<Record<string, string>> = { topics: "Topics", groups: "Groups", fleet: "Fleet" };
const SECTIONS = { Overview: linkTo(), Topics: linkTo("topics"), Groups: linkTo("groups") };

function Console(): Child {
  const [section, name, tab] = usePath();
  const cluster = usePoll<ClusterStatus>(urlOf("cluster"), POLL_MS);
  const vitals = usePoll<Vitals>(urlOf("cluster/vitals"), POLL_MS);
  const samples = useThroughput(vitals);
  const health = healthOf(cluster);
  const identity = usePoll<Identity>(urlOf("whoami"), IDENTITY_POLL_MS).data;
  const page = pageAt(cluster.error ? undefined : cluster.data, section, name, tab);
  const sections = identity?.has_fleet || section === "fleet" ? { ...SECTIONS, Fleet: linkTo("fleet") } : SECTIONS;

  const content = useRef<HTMLElement>(null);
  useArrival(content, `${section}/${name}`);
  useEffect(() => {
    document.title = `${page ? name ?? TITLES[section] : health.headline} · ${identity?.site ?? "Rivulet"}`;
  });

  return [
    header(
      { class: "top" },
      div(
        a({ class: "brand", href: linkTo() }, img({ src: "console/icon.svg", alt: "" }), span("Rivulet")),
        tabs("Sections", sections, page ? linkTo(section) : linkTo()),
        identity && identityOf(identity),
      ),
    ),
    main(
      { ref: content, tabIndex: -1, class: cluster.data && cluster.error ? "stale" : "" },
      page ? [healthStrip(health), page] : view(Overview, { health, cluster: cluster.data, vitals, samples }),
    ),
  ];
}

function identityOf({ site, version, user }: Identity): Child {
  return div(
    { class: "identity" },
    site !== null && strong(site),
    span({ class: "muted" }, `Version ${version}`),
    user !== null && span({ class: "muted" }, `Logged in as ${user}`),
  );
}

/** Returns undefined for the overview. */
function pageAt(cluster: ClusterStatus | undefined, section: string, name?: string, tab?: string): Child {
  if (section === "topics") {
    return name ? view(TopicPage, { key: name, name, tab, cluster }) : view(Topics, { cluster });
  }
  if (section === "groups") return name === undefined ? view(GroupsPage, {}) : view(GroupPage, { name });
  if (section === "fleet") return view(FleetPage, {});
}

render(view(Console, {}), document.body);
