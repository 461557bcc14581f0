const FOLDER = new URL("../../protocol/messages/", import.meta.url);

const names = Array.from(Deno.readDirSync(FOLDER), (entry) => entry.name).sort();

/** Every API in protocol/messages/, so that a new one is tested without being listed anywhere. */
export const DECLARED_APIS = await Promise.all(names.map(async (name) => {
  const apis = Object.values(await import(new URL(name, FOLDER).href)).filter((value) => value.request);
  if (apis.length !== 1) throw new Error(`protocol/messages/${name} must export one API, but has ${apis.length}`);
  return apis[0];
}));

export function versionsOf({ minVersion, maxVersion }) {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, i) => minVersion + i);
}

export const isPresent = (field, version) => field.minVersion <= version && version <= field.maxVersion;
