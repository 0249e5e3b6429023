// `/handoff TASK`: `qq handoff`, after which this agent is told that the Task is no longer its own.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { qq } from "./qq.ts";

export default function (pi: ExtensionAPI) {
  pi.registerCommand("handoff", {
    description: "Move a Task to a fresh Pi in a new tab: /handoff TASK",
    async handler(args, ctx) {
      const task = args.trim();
      if (!/^[^\s-]\S*$/.test(task)) return ctx.ui.notify("Usage: /handoff TASK", "error");
      // A turn in progress could still be editing the checkout that is handed over.
      await ctx.waitForIdle();
      ctx.ui.setStatus("qq-handoff", `handing off ${task}`);
      const result = await qq(["handoff", "--json", "--", task], { cwd: ctx.cwd });
      ctx.ui.setStatus("qq-handoff", undefined);
      if (result.outcome !== "succeeded") return ctx.ui.notify(String(result.reason), "error");
      const content = `${result.reason} You are no longer accountable for ${task}: leave its checkout alone.`;
      pi.sendMessage({ customType: "qq_handoff", content, display: true, details: result });
    },
  });
}
