/** `deno task compile [FILE]` builds Rivulet as one executable file, by default dist/rivulet. */
import { buildExecutable, DEFAULT_EXECUTABLE } from "./compile/build.ts";

await buildExecutable(Deno.args[0] ?? DEFAULT_EXECUTABLE);
