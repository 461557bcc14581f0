/** Called by a long chore with the bytes read since the last call. It lets other work run, and throws to end the chore. */
export type Pace = (bytes: number) => Promise<void> | undefined;
