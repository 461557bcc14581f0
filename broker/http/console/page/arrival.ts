/** Where the keyboard and a screen reader go on from, after a move to another page. */
import { useLayoutEffect, useRef } from "preact/hooks";

/** That is the top of `content`, as after loading a page, or after Back the link by which the page was left. */
export function useArrival(content: { readonly current: HTMLElement | null }, place: string): void {
  const hasMoved = useRef(false);
  useLayoutEffect(() => {
    const element = content.current!;
    if (hasMoved.current) element.focus({ preventScroll: true });
    hasMoved.current = true;
    scrollTo(0, 0);
    element.onclick = ({ target }) => {
      const link = (target as Element).closest("a");
      if (link) history.replaceState({ leftBy: link.hash }, "");
    };

    const leftBy: unknown = history.state?.leftBy;
    if (!leftBy) return;
    // The link appears only once the page has its data.
    const changes = new MutationObserver(refocus);
    function refocus() {
      const link = [...element.querySelectorAll("a")].find(({ hash }) => hash === leftBy);
      if (link) changes.disconnect();
      if (document.activeElement === element) link?.focus();
    }
    changes.observe(element, { childList: true, subtree: true });
    refocus();
    return () => changes.disconnect();
  }, [place]);
}
