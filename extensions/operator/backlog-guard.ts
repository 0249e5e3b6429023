// Turns back direct edits of this checkout's backlog. It catches slips; bash goes straight past it.
import { existsSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const ADVICE =
  "Backlog.md manages this file, and a direct edit can break its ids and sections. Use the Backlog CLI: " +
  "`backlog task create|edit`, `backlog doc create|update`, `backlog decision create` or " +
  "`backlog config set`. For an idea, use `qq idea TEXT`.";
const MOST_LINKS = 40;

export default function (pi: ExtensionAPI) {
  pi.on("tool_call", ({ toolName, input }, ctx) => {
    const { path } = input as { path?: unknown };
    if ((toolName !== "write" && toolName !== "edit") || typeof path !== "string") return;
    const target = absolute(path, ctx.cwd);
    const folders = backlogFolders(checkout(real(ctx.cwd))).flatMap(spellings);
    const inside = spellings(target).some((file) => folders.some((folder) => file.startsWith(folder)));
    return inside ? { block: true, reason: ADVICE } : undefined;
  });
}

/** As Pi's tools read a path. */
function absolute(path: string, cwd: string): string {
  if (path.startsWith("file://")) return resolve(fileURLToPath(path));
  return resolve(cwd, path.replace(/^~(?=\/|$)/, homedir));
}

function checkout(cwd: string, folder = cwd): string {
  if (existsSync(join(folder, ".git"))) return folder;
  return folder === dirname(folder) ? cwd : checkout(cwd, dirname(folder));
}

function backlogFolders(root: string): string[] {
  const config = join(root, "backlog.config.yml");
  const settings = existsSync(config) ? readFileSync(config, "utf8") : "";
  const chosen = /^\uFEFF?backlog_directory:[ \t]*["']?([^"'#\r\n]*[^"'#\s])/m.exec(settings);
  return (chosen ? [chosen[1]] : ["backlog", ".backlog"]).map((name) => resolve(root, name));
}

/** As written and as linked. `edit` also finds a name by its other accents, spaces and apostrophes. */
function spellings(path: string): string[] {
  return [path, real(path)].map((each) => `${each}/`.normalize("NFKD").replaceAll("\u2019", "'"));
}

/** Follows symlinks, also to a file that does not exist yet. */
function real(path: string, links = 0): string {
  if (existsSync(path)) return realpathSync.native(path);
  const parent = real(dirname(path), links);
  const place = join(parent, basename(path));
  try {
    return links < MOST_LINKS ? real(resolve(parent, readlinkSync(place)), links + 1) : place;
  } catch {
    return place; // not a link
  }
}
