// Loaded into every delegate: the tool that ends a run, the way to the relay, and the service tier.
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

  // Pi shapes a request by its model's address. So that stays as it is, and the request is diverted.
  const relay = process.env.QQ_RELAY;
  if (relay) {
    const direct = globalThis.fetch;
    globalThis.fetch = (input, init) => {
      const { pathname, search } = new URL(input instanceof Request ? input.url : input);
      const diverted = new URL(relay).origin + pathname + search;
      return direct(input instanceof Request ? new Request(diverted, input) : diverted, init);
    };
  }

  const tier = process.env.QQ_SERVICE_TIER;
  if (tier) {
    pi.on("before_provider_request", ({ payload }) => ({ ...(payload as object), service_tier: tier }));
  }
}
