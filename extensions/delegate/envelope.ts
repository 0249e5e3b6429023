// Loaded into every delegate: the tool that ends a run, limits' resets, and the service tier.
import { existsSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default async function (pi: ExtensionAPI) {
  // qq checks a new worktree out while Pi starts. Pi reads nothing there until this returns.
  const released = process.env.QQ_WAIT_FOR;
  while (released && !existsSync(released)) await setTimeout(4);

  const { $schema, title, description, ...parameters } = JSON.parse(
    readFileSync(process.env.QQ_ENVELOPE_SCHEMA as string, "utf8"),
  );
  pi.registerTool({
    name: "structured_output",
    label: title,
    description,
    parameters,
    async execute(_id, envelope) {
      return { content: [{ type: "text", text: "Received." }], details: envelope, terminate: true };
    },
  });

  // qq pauses until a rate limit's stated reset, but Pi's events leave the headers out.
  let retryAfter: number | undefined;
  pi.on("after_provider_response", ({ status, headers }) => {
    const stated = status === 429 ? headers["retry-after"] : undefined;
    retryAfter = stated ? Number(stated) || (Date.parse(stated) - Date.now()) / 1000 : undefined;
  });
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant" || !message.errorMessage || !retryAfter) return;
    const errorMessage = `${message.errorMessage} (retry after ${Math.ceil(retryAfter)}s)`;
    retryAfter = undefined;
    return { message: { ...message, errorMessage } };
  });

  const tier = process.env.QQ_SERVICE_TIER;
  if (tier) {
    pi.on("before_provider_request", ({ payload }) => ({ ...(payload as object), service_tier: tier }));
  }
}
