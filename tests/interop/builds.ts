/** Builds the drivers under `.cache/`. Each function returns the command that starts one. */
import { delimiter, join } from "node:path";
import { cachedDirectory } from "../../scripts/harness/cache.ts";
import { mavenJars, SIMPLE_LOGGER } from "../../scripts/harness/maven.ts";
import { run } from "../../scripts/harness/processes.ts";
import { javaCommand } from "./java.ts";

const DRIVERS = join(import.meta.dirname, "drivers");
const BUILD = { timeoutMs: 600_000 };

/** Compiling takes far longer than any driver runs, and these settings save two fifths of it. */
const GO_FLAGS = ["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"];
const GO_ENV = { CGO_ENABLED: "0", GOGC: "400" };

export function javaDriver(mainClass, release) {
  const libraries = [`org.apache.kafka:kafka-clients:${release}`, "com.google.code.gson:gson:2.11.0"];
  return javaProgram(libraries, mainClass, "Driver");
}

export async function javaProgram(libraries, mainClass, ...otherClasses) {
  const jars = await mavenJars(...libraries, SIMPLE_LOGGER);
  const sources = [...otherClasses, mainClass].map((name) => join(DRIVERS, "java", `${name}.java`));
  const classes = await cachedDirectory(
    "java",
    [...libraries, ...await readAll(sources)],
    (directory) =>
      run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", directory, "-cp", jars.join(delimiter), ...sources], BUILD),
  );
  return javaCommand([classes, ...jars], mainClass);
}

export async function pythonDriver(script, ...requirements) {
  const { stdout: version } = await run(["python3", "--version"]);
  const python = (venv) => join(venv, "bin", "python");
  const venv = await cachedDirectory("python", [version, ...requirements], async (directory) => {
    await run(["python3", "-m", "venv", directory], BUILD);
    await run([python(directory), "-m", "pip", "install", ...requirements], BUILD);
  });
  const noBytecodeInTheSourceTree = "-B";
  return [python(venv), noBytecodeInTheSourceTree, join(DRIVERS, "python", script)];
}

export async function goDriver(name, ...flags) {
  const cwd = join(DRIVERS, "go");
  const files = ["driver", name, "."].flatMap((directory) =>
    [...Deno.readDirSync(join(cwd, directory))].filter((entry) => entry.isFile)
      .map((entry) => join(cwd, directory, entry.name))
  );
  const built = await cachedDirectory(
    "go",
    [...flags, ...await readAll(files.sort())],
    (directory) =>
      run(["go", "build", ...GO_FLAGS, ...flags, "-o", directory, `./${name}`], { ...BUILD, cwd, env: GO_ENV }),
  );
  return [join(built, name)];
}

/** Builds the tests of a package that the drivers depend on, and returns the program. */
export async function goTests(importPath) {
  const cwd = join(DRIVERS, "go");
  const built = await cachedDirectory(
    "go",
    [importPath, ...await readAll([join(cwd, "go.mod")])],
    (directory) =>
      run(["go", "test", "-c", "-vet=off", ...GO_FLAGS, "-o", join(directory, "tests"), importPath], {
        ...BUILD,
        cwd,
        env: GO_ENV,
      }),
  );
  return join(built, "tests");
}

export function denoDriver(script) {
  return [Deno.execPath(), "run", "-A", "--quiet", join(DRIVERS, "deno", script)];
}

function readAll(paths) {
  return Promise.all(paths.map((path) => Deno.readTextFile(path)));
}
