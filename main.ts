import { run } from "./cli/mod.ts";
import { ignoreDebuggerSignal } from "./host/deno/debugger.ts";

ignoreDebuggerSignal();
Deno.exit(await run(Deno.args));
