// Tells `qq agents` what an interactive Pi is doing, and takes in the messages sent to it.
// Loading it twice does no harm: both copies report the same, and a message is read by one.
import { type FSWatcher, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, watch, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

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

  function readInbox() {
    for (const name of readdirSync(folder).filter((name) => name.endsWith(".message")).sort()) {
      const text = readFileSync(join(folder, name), "utf8");
      rmSync(join(folder, name));
      pi.sendUserMessage(text, { deliverAs: "followUp" });
    }
  }

  pi.on("session_start", async (_event, ctx) => {
    if (ctx.mode !== "tui") return;
    // What is there was left by an earlier process with this id.
    if (!inbox) rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    inbox ??= watch(folder, () => {
      try {
        readInbox();
      } catch {} // the folder is gone, and an error here would end Pi
    }).unref();
    const { model, modelRegistry: logins } = ctx;
    const usable =
      model && (logins.hasConfiguredAuth(model) || (await logins.getProviderAuth(model.provider).catch(() => false)));
    report({ status: "idle", error: usable ? "" : "Pi has no model that it is logged in to" });
  });
  pi.on("agent_start", () => report({ status: "working", error: "" }));
  pi.on("message_update", () => void (presence.answered || report({ answered: true })));
  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") presence.error = message.errorMessage ?? "";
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
