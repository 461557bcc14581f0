/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
import { render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type ClusterStatus, urlOf, type Vitals } from "./api.ts";
import { GroupPage } from "./group.ts";
import { GroupsPage } from "./groups.ts";
import { healthOf, healthStrip } from "./health.ts";
import { Overview } from "./overview.ts";
import { linkTo, usePath } from "./navigation.ts";
import { a, type Child, div, header, img, main, span, view } from "./tags.ts";
import { useThroughput } from "./throughput.ts";
import { TopicPage } from "./topic.ts";
import { Topics } from "./topics.ts";
import { usePoll } from "./use_poll.ts";
import { tabs } from "./widgets.ts";

const POLL_MS = 2000;
const SECTIONS = { Overview: linkTo(), Topics: linkTo("topics"), Groups: linkTo("groups") };

function Console(): Child {
  const [section, name, tab] = usePath();
  const cluster = usePoll<ClusterStatus>(urlOf("cluster"), POLL_MS);
  const vitals = usePoll<Vitals>(urlOf("cluster/vitals"), POLL_MS);
  const samples = useThroughput(vitals);
  const health = healthOf(cluster);
  const page = pageAt(section, name, tab);

  const content = useRef<HTMLElement>(null);
  const hasMoved = useRef(false);
  useEffect(() => {
    // As after loading a page, the keyboard and a screen reader go on from its top.
    if (hasMoved.current) content.current!.focus({ preventScroll: true });
    hasMoved.current = true;
    scrollTo(0, 0);
  }, [section, name]);
  useEffect(() => {
    document.title = `${page ? name ?? (section === "topics" ? "Topics" : "Groups") : health.headline} · Rivulet`;
  });

  return [
    header(
      { class: "top" },
      div(
        a({ class: "brand", href: linkTo() }, img({ src: "console/icon.svg", alt: "" }), span("Rivulet")),
        tabs("Sections", SECTIONS, page ? linkTo(section) : linkTo()),
        span({ class: "site muted" }, cluster.data?.name),
      ),
    ),
    main(
      { ref: content, tabIndex: -1, class: cluster.data && cluster.error ? "stale" : "" },
      page
        ? [healthStrip(health), page]
        : view(Overview, { health, cluster: cluster.data, vitals: vitals.data, samples }),
    ),
  ];
}

/** Returns undefined for the overview. */
function pageAt(section: string, name?: string, tab?: string): Child {
  if (section === "topics") return name ? view(TopicPage, { key: name, name, tab }) : view(Topics, {});
  if (section === "groups") return name === undefined ? view(GroupsPage, {}) : view(GroupPage, { name });
}

render(view(Console, {}), document.body);
