import { useEffect, useState } from "preact/hooks";
import { ApiError, request, UNREACHABLE } from "./api.ts";

/** A frozen node refuses nothing, and what it last said must not look fresh until the request times out. */
const OVERDUE_MS = 5000;
export const POLL_MS = 3000;

/** With both, `data` is the last that was known. With neither, the first reply is awaited. */
export interface Polled<Data> {
  readonly data?: Data;
  readonly error?: ApiError;
}

/**
 * One request at a time, and none while the page is hidden, so that a forgotten tab costs the broker nothing.
 * A new `revision` asks again at once.
 */
export function usePoll<Data>(url: string, intervalMs = POLL_MS, revision = 0): Polled<Data> {
  const [polled, setPolled] = useState<Polled<Data>>({});
  useEffect(() =>
    whileMounted(async (signal) => {
      while (!signal.aborted) {
        const overdue = setTimeout(() => {
          const late = new ApiError(UNREACHABLE, "This node has not answered yet");
          setPolled((polled) => polled.data === undefined || polled.error ? polled : { ...polled, error: late });
        }, OVERDUE_MS);
        await request<Data>(url, { signal }).then(
          (data) => setPolled({ data }),
          (error: ApiError) =>
            signal.aborted || setPolled(({ data }) => ({ data: isTransient(error) ? data : undefined, error })),
        );
        clearTimeout(overdue);
        await rest(intervalMs);
      }
    }), [url, revision]);
  return polled;
}

function isTransient({ status }: ApiError): boolean {
  return status < 400 || status >= 500;
}

/** Starts `task` as an effect, whose end aborts the signal. */
export function whileMounted(task: (signal: AbortSignal) => Promise<void>): () => void {
  const controller = new AbortController();
  task(controller.signal);
  return () => controller.abort();
}

/** Waits that long, and then until the page can be seen. */
export async function rest(delayMs: number): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, delayMs));
  if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
}
