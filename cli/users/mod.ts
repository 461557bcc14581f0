import { Command } from "commander";
import { examples, offline, online } from "../options.ts";

const actions = () => import("./actions.ts");

export function usersCommand(): Command {
  return new Command("users")
    .description("Add, list and remove the users who may log in")
    .addCommand(
      online("set").alias("add")
        .description("Add a user or change its password, which is read from standard input")
        .argument("<name>")
        .addHelpText("after", examples("rivulet users set till", "rivulet users set till < till.password"))
        .action(async (name, options) => (await actions()).set(name, options)),
    )
    .addCommand(
      online("list")
        .description("List the users")
        .option("--json", "print them as JSON")
        .addHelpText("after", examples("rivulet users list"))
        .action(async (options) => (await actions()).list(options)),
    )
    .addCommand(
      online("remove").alias("delete")
        .description("Remove a user, and end its connections")
        .argument("<name>")
        .addHelpText("after", examples("rivulet users remove till"))
        .action(async (name, options) => (await actions()).remove(name, options)),
    )
    .addCommand(
      offline("reset-admin")
        .description("Give admin a new password, read from standard input, when a stopped node next starts")
        .addHelpText("after", examples("rivulet users reset-admin --data-dir /var/lib/rivulet"))
        .action(async (path, options) => (await actions()).resetAdmin(path, options)),
    );
}
