// The `delegate` tool: one `qq dispatch` for each work order, all at once.
import { resolve } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { flags, qq, type Result, text } from "./qq.ts";

const MOST_AT_ONCE = 16;
const LONGEST_REPORT = 20_000;
// What qq measured comes before what the delegate said, so that a cut never hides it.
const SHOWN = [
  "run_id", "attention", "gate", "proof", "branch", "worktree", "head", "usage", "checks", "denials",
  "files_changed", "uncommitted", "artifacts", "envelope",
];

interface Check {
  command: string;
  exit_code: number;
  log: string;
}

const Order = Type.Object({
  role: Type.String({ description: "implementer, reviewer, researcher, or another from `qq roles list`" }),
  order: Type.String({ description: "The goal, the bounds and what done means. It is all the delegate is told." }),
  checkout: Type.Optional(Type.String({ description: "The checkout to start in; by default, this one" })),
  model: Type.Optional(Type.String({ description: "PROVIDER/ID[:THINKING], instead of the role's" })),
  timeout: Type.Optional(Type.String({ description: "Such as 10m, instead of the role's" })),
  budget: Type.Optional(Type.Number({ minimum: 0, description: "Stop at this cost, in US dollars" })),
  max_tokens: Type.Optional(Type.Integer({ minimum: 0, description: "Stop at this many tokens" })),
});

export default function (pi: ExtensionAPI) {
  const session = new AbortController();
  let running: Promise<unknown> = Promise.resolve();

  pi.registerTool({
    name: "delegate",
    label: "Delegate",
    description:
      "Runs one or several confined delegates at once, and returns qq's verdict on each. " +
      "`outcome`, `gate`, `proof` and the files are measured by qq; `envelope` is only what the delegate said. " +
      "Pass `attention` on to the operator. " +
      "A writer started in the primary checkout gets a new branch and worktree at HEAD; " +
      "a linked worktree takes one writer at a time. Answer a blocked run with `qq runs resume RUN TEXT`.",
    promptSnippet: "Hand work orders to confined delegates, and get checked results",
    parameters: Type.Object({ orders: Type.Array(Order, { minItems: 1, maxItems: MOST_AT_ONCE }) }),
    async execute(_id, { orders }, aborted, onUpdate, ctx) {
      const signal = AbortSignal.any([session.signal, ...(aborted ? [aborted] : [])]);
      const states = orders.map(({ role }) => `${role}: starting`);
      const runs = orders.map(async ({ role, order, checkout, model, timeout, budget, max_tokens }, index) => {
        const show = (state: string) => {
          states[index] = `${role}: ${state}`;
          onUpdate?.({ content: text(states.join("\n")), details: undefined });
        };
        const options = flags({ model, timeout, budget: budget?.toString(), "max-tokens": max_tokens?.toString() });
        const result = await qq(["dispatch", "--json", ...options, "--", role, "-"], {
          cwd: resolve(ctx.cwd, checkout ?? "."),
          stdin: order,
          // A signal of its own, since Node warns of a leak past ten listeners on one.
          signal: AbortSignal.any([signal]),
          onProgress: (progress) => show(`${progress.text} (${progress.run_id})`),
        });
        show(String(result.outcome));
        return result;
      });
      running = Promise.allSettled([running, ...runs]);
      const results = await Promise.all(runs);
      return {
        content: text(results.map((result, index) => report(orders[index].role, result)).join("\n\n")),
        details: { results },
        isError: results.every((result) => result.outcome !== "succeeded"),
      };
    },
  });

  pi.on("session_shutdown", async () => {
    session.abort();
    await running;
  });
}

/** Values are JSON, so nothing that a delegate wrote can pass for a line of qq's. */
function report(role: string, result: Result): string {
  const checks = ((result.checks ?? []) as Check[]).map(({ command, exit_code, log }) =>
    exit_code ? `failed: ${command} (log: ${log})` : `passed: ${command}`,
  );
  const rows = SHOWN.flatMap((key) => {
    const value = key === "checks" ? checks : result[key];
    const long = Array.isArray(value) && value.length > 50;
    const json = JSON.stringify(long ? [...value.slice(0, 50), `and ${value.length - 50} more`] : value);
    return [undefined, "null", "[]"].includes(json) ? [] : [`  ${key}: ${json}`];
  });
  const whole = [`${role} ${result.outcome}: ${result.reason}`, ...rows].join("\n");
  if (whole.length <= LONGEST_REPORT) return whole;
  return `${whole.slice(0, LONGEST_REPORT)}\n  [cut; see \`qq runs show ${result.run_id} --json\`]`;
}
