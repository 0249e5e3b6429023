// The accountable agent's tools. `qq install` links this folder into Pi's extensions.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import backlogGuard from "./backlog-guard.ts";
import delegate from "./delegate.ts";
import handoff from "./handoff.ts";
import prWatch from "./pr-watch.ts";
import stage from "./stage.ts";
import trace from "./trace.ts";

export default function (pi: ExtensionAPI) {
  backlogGuard(pi);
  // qq records a delegate's spans itself, and the sandbox would deny the rest.
  if (process.env.QQ_RUN_ID) return;
  for (const register of [delegate, prWatch, stage, handoff, trace]) register(pi);
}
