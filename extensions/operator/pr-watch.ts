// The `qq_pr_watch` tool: `qq pr watch` in the background, and one message when it ends.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { flags, keptAcrossReload, qq, text } from "./qq.ts";

interface Watch {
  pr: string;
  interval?: string;
  cwd: string;
}

export default function (pi: ExtensionAPI) {
  const watches = keptAcrossReload<Watch>("watches");
  const session = new AbortController();
  // By address, since one pull request can be watched under both its number and its address.
  const reportedAt = new Map<unknown, number>();
  let running: Promise<unknown> = Promise.resolve();

  async function follow(watch: Watch) {
    const { pr, interval, cwd } = watch;
    const [started, signal] = [performance.now(), AbortSignal.any([session.signal])];
    const ending = await qq(["pr", "watch", "--json", ...flags({ interval }), "--", pr], { cwd, signal });
    if (signal.aborted) return;
    watches.delete(watch);
    if (ending.url && (reportedAt.get(ending.url) ?? 0) > started) return;
    reportedAt.set(ending.url, performance.now());
    const content = `The watch on pull request ${pr} has ended: ${ending.reason}`;
    pi.sendMessage(
      { customType: "qq_pr_watch", content, display: true, details: ending },
      { deliverAs: "followUp", triggerTurn: true },
    );
  }

  function start(watch: Watch) {
    watches.add(watch);
    running = Promise.allSettled([running, follow(watch)]);
  }

  pi.registerTool({
    name: "qq_pr_watch",
    label: "Watch pull request",
    description:
      "Watches one pull request in the background, and returns at once. You get exactly one message when " +
      "it is merged, is closed or can't be inspected, so don't poll. The watch ends with this session.",
    promptSnippet: "Be told when a pull request merges or closes",
    parameters: Type.Object({
      pr: Type.String({ description: "Its number in this repository, or its page's address" }),
      interval: Type.Optional(Type.String({ description: "The time between two looks, such as 2m" })),
    }),
    async execute(_id, { pr, interval }, _signal, _onUpdate, ctx) {
      const known = [...watches].some((watch) => watch.pr === pr);
      if (!known) start({ pr, interval, cwd: ctx.cwd });
      const words = `${known ? "Already watching" : "Watching"} ${pr}. One message will follow.`;
      return { content: text(words), details: undefined };
    },
  });

  pi.on("session_start", () => watches.forEach(start));
  pi.on("session_shutdown", async ({ reason }) => {
    session.abort();
    if (reason !== "reload") watches.clear();
    await running;
  });
}
