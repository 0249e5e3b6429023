// What the extensions share: calling the qq that they were installed with.
import { spawn } from "node:child_process";
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Duplex } from "node:stream";
import { fileURLToPath } from "node:url";

/** The last line of a command's JSON output. A refusal has only these two keys. */
export interface Result {
  outcome?: string;
  reason?: string;
  [key: string]: unknown;
}

interface Progress {
  event: string;
  run_id: string;
  text: string;
}

interface Options {
  cwd: string;
  stdin?: string;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

// Becomes qq, which gets TERM if Pi dies, even by `kill -9`, without having written to descriptor 3.
const TETHERED = '(read -r _ <&3 || kill $$) >/dev/null 2>&1 & exec "$0" "$@" 3<&-';

function program(): string {
  const install = resolve(realpathSync(fileURLToPath(import.meta.url)), "../../..");
  // A wheel's data is in PREFIX/lib/pythonX.Y/site-packages/qq/data.
  const inWheel = /^(site|dist)-packages$/.test(basename(resolve(install, "../..")));
  const own = resolve(install, inWheel ? "../../../../.." : ".", "bin/qq");
  return existsSync(own) ? own : "qq";
}

/** Runs `qq ARGS`, which must include --json. An abort sends TERM, and waits while qq saves the work. */
export function qq(args: string[], { cwd, stdin, signal, onProgress }: Options): Promise<Result> {
  const canceled = { outcome: "canceled", reason: "Interrupted." };
  const refused = (reason: string) => ({ outcome: "refused", reason });
  if (signal?.aborted) return Promise.resolve(canceled);
  if (!existsSync(cwd) || !statSync(cwd).isDirectory()) {
    return Promise.resolve(refused(`${cwd} is not a folder.`));
  }
  if (args.some((arg) => arg.includes("\0"))) {
    return Promise.resolve(refused("An argument holds a NUL control character."));
  }
  return new Promise((done) => {
    const child = spawn("/bin/sh", ["-c", TETHERED, program(), ...args], {
      cwd,
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    const tether = (child.stdio[3] as Duplex).on("error", () => {}).resume();
    const stop = () => child.kill("SIGTERM");
    let result: Result | undefined;
    let pending = "";
    let complaint = "";
    signal?.addEventListener("abort", stop);
    child.stdin.on("error", () => {}).end(stdin); // qq may refuse before it has read everything
    child.stderr.setEncoding("utf8").on("data", (text) => (complaint = (complaint + text).slice(-2000)));
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n");
      lines[0] = pending + lines[0];
      pending = lines.pop() ?? "";
      for (const line of lines) {
        const value = parse(line);
        if (value?.event) onProgress?.(value);
        else result = value ?? result;
      }
    });
    child.on("error", (error) => (complaint = error.message));
    child.on("exit", () => tether.end("\n"));
    child.on("close", (code, killer) => {
      signal?.removeEventListener("abort", stop);
      const reason = `No result came from qq (${killer ?? code}). ${complaint.trim()}`;
      done(result ?? (signal?.aborted ? canceled : { outcome: "failed", reason }));
    });
  });
}

function parse(line: string) {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/** `--name=value` for each value that is given, so that no value is read as an option. */
export function flags(values: Record<string, string | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
}

export function text(words: string) {
  return [{ type: "text" as const, text: words }];
}

/** A set that outlives /reload, which evaluates these modules afresh. */
export function keptAcrossReload<T>(name: string): Set<T> {
  const kept = globalThis as Record<symbol, Set<T> | undefined>;
  return (kept[Symbol.for(`qq.${name}`)] ??= new Set());
}
