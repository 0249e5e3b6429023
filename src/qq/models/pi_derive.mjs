// Asks the pinned Pi for facts that qq would otherwise have to keep a copy of.
// Usage: node pi_derive.mjs PACKAGES EXTENSION.ts TARGET
import { readFileSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { pathToFileURL } from "node:url";

const [packages, extension, target] = process.argv.slice(2);
const load = (path) => import(pathToFileURL(`${packages}/${path}`));
const { getBuiltinProviders, getBuiltinModels } = await load("pi-ai/dist/providers/all.js");
const { findEnvKeys } = await load("pi-ai/dist/env-api-keys.js");
const { defaultModelPerProvider } = await load("pi-coding-agent/dist/core/model-resolver.js");

const everyVariableSet = new Proxy({}, { get: () => "set" });
const catalog = {};
// In the order in which Pi picks a default.
for (const provider of new Set([...Object.keys(defaultModelPerProvider), ...getBuiltinProviders()])) {
  catalog[provider] = {
    variables: findEnvKeys(provider, everyVariableSet) ?? [],
    default: defaultModelPerProvider[provider] ?? null,
    models: getBuiltinModels(provider).map(({ id, api, baseUrl, cost }) => ({ id, api, baseUrl, cost })),
  };
}
writeFileSync(`${target}/catalog.json`, JSON.stringify(catalog));

// Pi keeps its two patterns for a provider's errors private, so they are seen as it tries them.
const { isRetryableAssistantError } = await load("pi-ai/dist/utils/retry.js");
const tried = [];
const { test } = RegExp.prototype;
RegExp.prototype.test = function () {
  tried.push(this.source);
  return false;
};
isRetryableAssistantError({ stopReason: "error", errorMessage: "?" });
RegExp.prototype.test = test;
if (tried.length !== 2) throw new Error("Pi no longer judges an error by two patterns.");
writeFileSync(`${target}/errors.json`, JSON.stringify({ lasting: tried[0], passing: tried[1] }));

// Pi would transpile TypeScript again in every run.
writeFileSync(`${target}/envelope.mjs`, stripTypeScriptTypes(readFileSync(extension, "utf8")));
