// Loaded into every delegate: the tool that ends a run, and the role's service tier.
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

  const tier = process.env.QQ_SERVICE_TIER;
  if (tier) {
    pi.on("before_provider_request", ({ payload }) => ({ ...(payload as object), service_tier: tier }));
  }
}
