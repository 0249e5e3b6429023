// Loaded into `pi auth`, which does not say why a refresh failed. Reports how each request fares.
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";

const report = (how) => writeSync(2, `qq-request: ${how}\n`);
subscribe("undici:request:create", () => report("no answer"));
subscribe("undici:request:headers", ({ response }) => report(`status ${response.statusCode}`));
subscribe("undici:request:error", ({ error }) => {
  if (typeof error.code === "string") report(error.code);
});
