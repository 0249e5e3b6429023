// Loaded into every delegate: the tool that ends a run, the relay, steering and the service tier.
import { readdirSync, readFileSync } from "node:fs";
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

  // The operator's messages go in between two model calls. qq deletes each once it has.
  const steering = process.env.QQ_STEERING;
  const sent = new Set<string>();
  if (steering) {
    pi.on("turn_end", () => {
      for (const name of readdirSync(steering).sort()) {
        if (sent.has(name) || !/^\d+\.md$/.test(name)) continue;
        const content = readFileSync(`${steering}/${name}`, "utf8");
        sent.add(name);
        const message = { customType: "qq-steering", content, display: true, details: { name } };
        pi.sendMessage(message, { deliverAs: "steer" });
      }
    });
  }

  const tier = process.env.QQ_SERVICE_TIER;
  if (tier) {
    pi.on("before_provider_request", ({ payload }) => ({ ...(payload as object), service_tier: tier }));
  }
}
