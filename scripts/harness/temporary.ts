/** Returns a new directory, which `cleanup` removes. */
export async function temporaryDirectory(cleanup: AsyncDisposableStack): Promise<string> {
  const directory = await Deno.makeTempDir({ prefix: "rivulet-harness-" });
  return cleanup.adopt(directory, () => Deno.remove(directory, { recursive: true }));
}
