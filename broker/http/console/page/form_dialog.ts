import { useId, useRef, useState } from "preact/hooks";
import { button, type Child, dialog, div, form, h2, p } from "./tags.ts";

interface Props {
  /** Of the dialog, and of the button that opens it. */
  readonly title: string;
  readonly verb: string;
  readonly fields: Child;
  readonly look?: "primary" | "plain" | "destructive";
  /** Gets only the fields that are filled in. If it throws, the dialog stays open and shows the message. */
  submit(values: Partial<Record<string, string>>): Promise<void>;
}

export function FormDialog({ title, verb, fields, look = "primary", submit }: Props): Child {
  const element = useRef<HTMLDialogElement>(null);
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
      element.current?.close();
    } catch (error) {
      setState({ error: `${(error as Error).message}.` });
    }
  }

  return [
    button({ class: look, onClick: () => element.current!.showModal() }, title),
    dialog(
      { ref: element, "aria-labelledby": titleId, onClose: () => setState({}) },
      form(
        { onSubmit },
        h2({ id: titleId }, title),
        fields,
        state.error && p({ class: "refusal", role: "alert" }, state.error),
        div(
          { class: "actions" },
          button({ type: "button", onClick: () => element.current!.close() }, "Cancel"),
          button({ class: `primary ${look}`, "aria-disabled": state.isBusy }, verb),
        ),
      ),
    ),
  ];
}
