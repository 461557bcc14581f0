/** Part of `deno task check`: fails if an import, of types too, points up the layers or closes a circle of files. */
import { relative } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * From the top. A file belongs to the longest name that begins its path. It may import from its own entry and from lower
 * lines, but not from a neighbour on its own line.
 */
export const LAYERS = [
  ["main.ts", "mod.ts"],
  ["cli/"],
  ["broker/"],
  ["broker/kafka/", "broker/http/"],
  ["broker/services.ts"],
  ["broker/fleet/"],
  ["broker/admin/", "broker/status/"],
  ["broker/downlink/"],
  ["broker/uplink/", "broker/housekeeping/", "broker/backup/"],
  ["broker/access/"],
  ["broker/coordinators/groups/", "broker/coordinators/transactions/"],
  ["broker/coordinators/runtime/"],
  ["broker/replication/", "broker/repair/"],
  ["broker/partitions/"],
  ["broker/cluster/"],
  ["broker/controller/", "broker/security/"],
  ["broker/metadata/"],
  ["broker/peers/", "broker/raft/"],
  ["broker/config/"],
  ["broker/base/"],
  ["storage/"],
  ["protocol/"],
  ["host/"],
];

/** For each file, those that it imports, all by their paths from the project's root. */
export type ImportGraph = ReadonlyMap<string, readonly string[]>;

interface ModuleInfo {
  readonly specifier: string;
  readonly dependencies?: readonly Partial<Record<"code" | "type", { readonly specifier?: string }>>[];
}

export function upwardImports(graph: ImportGraph): string[] {
  return [...graph].flatMap(([file, imports]) => {
    const from = layerOf(file);
    const isAllowed = ({ name, depth }: typeof from) => name === from.name || depth > from.depth;
    return imports.filter((other) => !isAllowed(layerOf(other))).map((other) => `${file} may not import ${other}`);
  });
}

export function circles(graph: ImportGraph): string[] {
  const found: string[] = [];
  const visited = new Set<string>();
  const visit = (file: string, trail: readonly string[]): void => {
    if (trail.includes(file)) found.push(`A circle: ${[...trail.slice(trail.indexOf(file)), file].join(" → ")}`);
    if (visited.has(file)) return;
    visited.add(file);
    for (const other of graph.get(file) ?? []) visit(other, [...trail, file]);
  };
  for (const file of graph.keys()) visit(file, []);
  return found;
}

/** A new folder is refused, since it would otherwise count as wiring, which may import anything. */
function layerOf(file: string): { name: string; depth: number } {
  const [name] = LAYERS.flat().filter((name) => file.startsWith(name)).sort((a, b) => b.length - a.length);
  if (!name || name === "broker/" && file.includes("/", name.length)) {
    throw new Error(`${file} is in no layer; add its folder to LAYERS in scripts/check_layers.ts`);
  }
  return { name, depth: LAYERS.findIndex((line) => line.includes(name)) };
}

async function importGraph(entryPoints: readonly string[]): Promise<ImportGraph> {
  const root = fileURLToPath(new URL("..", import.meta.url));
  const pathsOf = (url = "") => /^file:.*\.ts$/.test(url) ? [relative(root, fileURLToPath(url))] : [];
  const graph = new Map<string, string[]>();
  for (const entryPoint of entryPoints) {
    const args = ["info", "--json", entryPoint];
    const { stdout } = await new Deno.Command(Deno.execPath(), { args, cwd: root, stderr: "inherit" }).output();
    const modules: ModuleInfo[] = JSON.parse(new TextDecoder().decode(stdout)).modules;
    for (const { specifier, dependencies = [] } of modules) {
      const imports = dependencies.flatMap(({ code, type }) => pathsOf((code ?? type)?.specifier));
      for (const path of pathsOf(specifier)) graph.set(path, imports);
    }
  }
  return graph;
}

if (import.meta.main) {
  const graph = await importGraph(LAYERS[0]);
  const faults = [...upwardImports(graph), ...circles(graph)];
  for (const fault of faults) console.error(fault);
  Deno.exit(faults.length > 0 ? 1 : 0);
}
