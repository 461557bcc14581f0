import { useId, useRef, useState } from "preact/hooks";
import { button, type Child, dialog, div, form, h2, p } from "./tags.ts";

interface Props {
  /** Of the dialog, and of the button that opens it. */
  readonly title: string;
  /** For the button, where the title is too long. */
  readonly opener?: string;
  readonly verb: string;
  readonly fields: Child;
  readonly look?: "primary" | "plain" | "destructive";
  /** Gets only the fields that are filled in. If it throws, the dialog stays open and shows the message. */
  submit(values: Partial<Record<string, string>>): Promise<void>;
}

/** A request cannot be called back, so the dialog stays until it has been answered. */
export function FormDialog({ title, opener = title, verb, fields, look = "primary", submit }: Props): Child {
  const element = useRef<HTMLDialogElement>(null);
  const isDone = useRef(false);
  const titleId = useId();
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});

  async function onSubmit(event: Event) {
    event.preventDefault();
    if (state.isBusy) return;
    // Not FormData, which in some browsers rewrites line ends.
    const controls = element.current!.querySelectorAll<HTMLInputElement>("[name]");
    const values = Object.fromEntries([...controls].map(({ name, value }) => [name, value || undefined]));
    setState({ isBusy: true });
    try {
      await submit(values);
      isDone.current = true;
      element.current?.close();
    } catch (error) {
      setState({ error: `${(error as Error).message}.` });
    }
  }

  function open() {
    // What is asked for confirmation starts afresh; the last record is a draft for the next.
    if (look !== "primary") element.current!.querySelector("form")!.reset();
    isDone.current = false;
    setState({});
    element.current!.showModal();
  }

  // A browser lets a page refuse Escape only once in a row.
  const onClose = () => state.isBusy && !isDone.current && element.current!.showModal();

  return [
    button({ class: look, "aria-label": title, onClick: open }, opener),
    dialog(
      { ref: element, "aria-labelledby": titleId, onClose },
      form(
        { onSubmit },
        h2({ id: titleId }, title),
        fields,
        state.error && p({ class: "refusal", role: "alert" }, state.error),
        state.isBusy &&
          p({ class: "muted loading", role: "status" }, "This is on its way, and can no longer be cancelled."),
        div(
          { class: "actions" },
          button({
            type: "button",
            "aria-disabled": state.isBusy,
            onClick: () => state.isBusy || element.current!.close(),
          }, "Cancel"),
          button({ class: `primary ${look}`, "aria-disabled": state.isBusy }, verb),
        ),
      ),
    ),
  ];
}
