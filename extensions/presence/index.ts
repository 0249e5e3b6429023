// Tells `qq agents` what an interactive Pi is doing, and takes in the messages sent to it.
// Loading it twice does no harm: both copies report the same, and a message is read by one.
import { type FSWatcher, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, watch, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

const SHORTEST_SECRET = 8; // a local server's placeholder key may be a plain word

async function loggedIn({ model, modelRegistry: logins }: ExtensionContext) {
  return model && (logins.hasConfiguredAuth(model) || (await logins.getProviderAuth(model.provider).catch(() => false)));
}

export default function (pi: ExtensionAPI) {
  const chosen = process.env.XDG_STATE_HOME ?? "";
  const state = isAbsolute(chosen) ? chosen : join(homedir(), ".local", "state");
  const folder = join(state, "qq", "agents", String(process.pid));
  const presence = { version: 1, status: "idle", since: 0, answered: false, error: "" };
  let inbox: FSWatcher | undefined;
  let asking = false;

  function report(changes: Partial<typeof presence>) {
    if (!inbox) return;
    Object.assign(presence, changes, { since: Date.now() / 1000 });
    const shown = asking ? { ...presence, status: "blocked" } : presence;
    writeFileSync(join(folder, "draft"), JSON.stringify(shown), { mode: 0o600 });
    renameSync(join(folder, "draft"), join(folder, "presence.json"));
  }

  async function readInbox(ctx: ExtensionContext) {
    try {
      for (const name of readdirSync(folder).filter((name) => name.endsWith(".message")).sort()) {
        // Pi drops a message while it has no login, or compacts between turns.
        if (!(await loggedIn(ctx)) || !(ctx.isIdle() || presence.status === "working")) {
          setTimeout(readInbox, 250, ctx).unref();
          return;
        }
        const text = readFileSync(join(folder, name), "utf8");
        renameSync(join(folder, name), join(folder, `${name}.taken`));
        pi.sendUserMessage(text, { deliverAs: "followUp" });
      }
    } catch {} // the message or the session is gone, and an error here would end Pi
  }

  pi.on("session_start", async (_event, ctx) => {
    if (ctx.mode !== "tui") return;
    // What is there was left by an earlier process with this id.
    if (!inbox) rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    inbox ??= watch(folder, () => readInbox(ctx)).unref();
    report({ status: "idle", error: (await loggedIn(ctx)) ? "" : "Pi has no model that it is logged in to" });
  });
  pi.on("agent_start", () => report({ status: "working", error: "" }));
  pi.on("message_update", () => void (presence.answered || report({ answered: true })));
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant") return;
    // A provider may quote the key that it refuses, and qq passes this error on.
    const error = message.errorMessage ?? "";
    const key = error && (await ctx.modelRegistry.getApiKeyForProvider(message.provider));
    presence.error = key && key.length >= SHORTEST_SECRET ? error.replaceAll(key, "***") : error;
  });
  pi.on("agent_settled", () => report({ status: "done" }));
  pi.on("ui_prompt_start", () => {
    asking = true;
    report({});
  });
  pi.on("ui_prompt_end", () => {
    asking = false;
    report({});
  });
  pi.on("session_shutdown", () => {
    if (!inbox) return;
    inbox.close();
    inbox = undefined;
    rmSync(folder, { recursive: true, force: true });
  });
}
