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
// Pi would transpile TypeScript again in every run.
writeFileSync(`${target}/envelope.mjs`, stripTypeScriptTypes(readFileSync(extension, "utf8")));
