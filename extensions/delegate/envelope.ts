// Loaded into every delegate: the tool that ends a run, limits' resets, and the service tier.
import { readFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function (pi: ExtensionAPI) {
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
    const retryAt = Date.now() / 1000 + retryAfter;
    retryAfter = undefined;
    return { message: { ...message, retryAt } };
  });

  const tier = process.env.QQ_SERVICE_TIER;
  if (tier) {
    pi.on("before_provider_request", ({ payload }) => ({ ...(payload as object), service_tier: tier }));
  }
}
