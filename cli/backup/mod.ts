import { Command } from "commander";
import { overHttp } from "../options.ts";
import { whole } from "../values.ts";

/** A gap costs each partition an empty batch for every 2^31 offsets, which here comes to 3 MB. */
const MAX_BEYOND_OFFSET = 1e14;

const BACKUP_HELP = `
The file holds every record and the verifiers of all passwords, so only its
owner may read it. It gets its name once it is whole and on the disk.

Examples:
  rivulet backup shop.tar
  rivulet backup - | zstd > shop.tar.zst`;

const RESTORE_HELP = `
The directory becomes a site of one node, which others may then join. After a
failure no broker starts on it, and a restore may be tried there again.

Examples:
  rivulet restore shop.tar --data-dir /var/lib/rivulet
  zstd -dc shop.tar.zst | rivulet restore - --data-dir /var/lib/rivulet`;

export function backupCommand(): Command {
  return overHttp("backup")
    .description("Write a running site's topics, records, groups and users to one tar")
    .argument("<file>", "where to write it, or - for standard output")
    .addHelpText("after", BACKUP_HELP)
    .action(async (file, options) => await (await import("./backup.ts")).backup(file, options));
}

export function restoreCommand(): Command {
  return new Command("restore")
    .description("Check a backup, and fill an empty data directory from it")
    .argument("<file>", "the backup, or - for standard input")
    .requiredOption("--data-dir <path>", "the directory to fill")
    .option(
      "--beyond-offset <offset>",
      "the highest that clients have seen, if another box has restored this site before",
      whole("--beyond-offset", 0, MAX_BEYOND_OFFSET),
    )
    .addHelpText("after", RESTORE_HELP)
    .action(async (file, options) => await (await import("./restore.ts")).restoreFrom(file, options));
}
