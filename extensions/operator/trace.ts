// Puts a session, and every qq command that it starts, into one trace.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { flags, keptAcrossReload, qq } from "./qq.ts";

const PATIENCE_MS = 20_000;

export default function (pi: ExtensionAPI) {
  const minted = keptAcrossReload<string>("minted");
  let marked: Promise<unknown> | undefined;

  /** Sets a variable unless it has a value, and says whether it did. */
  function mint(variable: string, value: string): boolean {
    if (process.env[variable]) return false;
    process.env[variable] = value;
    minted.add(variable);
    return true;
  }

  // The result is dropped: outside a repository there is nowhere to record, and that is no fault.
  const observe = (cwd: string, args: string[]) =>
    qq(["observe", ...args, "--json"], { cwd, signal: AbortSignal.timeout(PATIENCE_MS) });

  pi.on("session_start", (_event, ctx) => {
    const root = randomBytes(8).toString("hex");
    mint("QQ_TRACE_ID", randomBytes(16).toString("hex"));
    if (!mint("PI_ROOT_SPAN_ID", root)) return;
    mint("PI_PARENT_SPAN_ID", root);
    // With no length and no phase, the marker holds the trace together and adds to no total.
    const marker = { name: "invoke_workflow", actor: "accountable", source: "pi-extension", "span-id": root };
    const now = new Date().toISOString();
    marked = observe(ctx.cwd, ["record", ...flags({ ...marker, start: now, end: now })]);
  });

  pi.on("session_shutdown", async ({ reason }, ctx) => {
    await marked;
    if (reason === "reload") return;
    const file = ctx.sessionManager.getSessionFile();
    if (file && existsSync(file)) await observe(ctx.cwd, ["read-session", file]);
    // The next session in this process is other work, and gets its own trace.
    for (const variable of minted) delete process.env[variable];
    minted.clear();
  });
}
