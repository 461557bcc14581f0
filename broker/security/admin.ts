/** How the super user gets its password: from the settings at the first start, or from an offline reset. */
import { readChecked, writeChecked } from "../../storage/checked_file.ts";
import { ADMIN_RESET_FILE, type DataDirectory } from "../../storage/data_directory.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Command } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";
import { ADMIN, type Verifiers } from "../metadata/records.ts";
import { scramMechanisms } from "../../protocol/scram.ts";
import { isPasswordOf, verifiersFor } from "./verifiers.ts";

/** Whoever can write to a node's directory owns the cluster anyway. The reset takes effect at that node's next start. */
export function requestAdminReset({ host, path }: DataDirectory, password: string): Promise<void> {
  return writeChecked(host.disk, path, ADMIN_RESET_FILE, verifiersFor(password, host.random));
}

/** Call before serving. `submit` returns whether the command was carried out. */
export async function establishAdmin(
  { host, path }: DataDirectory,
  { settings, listeners }: BrokerConfig,
  metadata: { readonly image: Image },
  submit: (command: Command) => Promise<boolean>,
): Promise<void> {
  const reset = await readChecked<Verifiers>(host.disk, path, ADMIN_RESET_FILE);
  if (reset && await submit({ kind: "setAdmin", verifiers: reset, isReset: true })) {
    await host.disk.remove(`${path}/${ADMIN_RESET_FILE}`);
    await host.disk.syncDirectory(path);
  }
  const password = settings["admin.password"];
  if (password !== null && !metadata.image.hasAdmin) {
    await submit({ kind: "setAdmin", verifiers: verifiersFor(password, host.random), isReset: false });
  }

  const { users } = metadata.image;
  const verifiers = users.get(ADMIN)?.verifiers ?? {};
  if (password !== null && !scramMechanisms().some((m) => verifiers[m] && isPasswordOf(m, verifiers[m], password))) {
    host.logger.warn(
      `RIVULET_ADMIN_PASSWORD is not the password of ${ADMIN}, and counts only at a cluster's first start; ` +
        "to change the password, run rivulet users set or, on a stopped node, rivulet users reset-admin",
    );
  } else if (users.size === 0 && listeners.some(({ protocol }) => protocol.startsWith("SASL_"))) {
    host.logger.warn(`Nobody can log in, since there are no users; set RIVULET_ADMIN_PASSWORD to create ${ADMIN}`);
  }
}
