// Reports each test that Jest, Vitest, Mocha or node:test runs. Every Node of a check loads it.
const assert = require("assert");
const { EventEmitter } = require("events");
const fs = require("fs");
const { Readable } = require("stream");

const folder = process.env.QQ_TEST_REPORTS;
const session = folder || process.env.QQ_TEST_SESSION; // which a runner's workers have too
const report = `${session}/${process.pid}-${Math.random().toString(36).slice(2)}`;
const { openSync, writeSync } = fs; // tests mock these
let lines;

// A session that a test starts is that test's own, and so is not reported.
function claim() {
  delete process.env.QQ_TEST_REPORTS;
  process.env.QQ_TEST_SESSION = session;
}

// Returns the files whose tests are wanted. With none, all are.
function takeSelection() {
  const files = (process.env.QQ_ONLY_TESTS || "").split("\n").filter(Boolean);
  delete process.env.QQ_ONLY_TESTS;
  return files;
}

// An empty `name` stands for the whole file.
function add(file, name, status) {
  claim();
  lines = lines || openSync(`${report}.titles`, "a");
  writeSync(lines, `${JSON.stringify([file || "", name, status])}\n`);
}

function addArguments(...words) {
  if (process.argv.some((word) => word.startsWith("--outputFile"))) return;
  claim();
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

function watchAssert() {
  const owners = { assert, "assert.strict": assert.strict };
  for (const [label, owner] of Object.entries(owners)) {
    const originals = { ...owner };
    process.on("exit", () => {
      for (const name of Object.keys(originals)) {
        if (owner[name] === originals[name] || !fs.existsSync(session)) continue;
        add("<patched>", `${label}.${name}`, "skipped");
      }
    });
  }
}

// One failure must not hide how the other tests fare.
function prepareSuite(suite, files) {
  suite.bail(false);
  if (files.length) suite.tests = suite.tests.filter((test) => files.includes(test.file));
  for (const inner of suite.suites) prepareSuite(inner, files);
}

function watchMocha() {
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  const { emit } = EventEmitter.prototype;
  let outermost;
  EventEmitter.prototype.emit = function (event, test) {
    if (event === "start" && this.suite && !outermost) {
      outermost = this;
      claim();
      prepareSuite(this.suite, takeSelection());
    }
    if (this === outermost && statuses[event] && test.titlePath) {
      const name = test.type === "hook" ? "" : test.titlePath().join(" > ");
      add(test.file, name, statuses[event]);
    }
    return emit.apply(this, arguments);
  };
}

function watchNodeTest() {
  const titles = [];
  let outermost;
  function see(event, test) {
    if (event === "test:start") titles.splice(test.nesting, Infinity, test.name);
    if (event !== "test:pass" && event !== "test:fail") return;
    let status = event === "test:pass" ? "passed" : "failed";
    if (test.skip || test.todo) status = "skipped";
    const file = (test.file || "").replace(/^file:\/\//, "");
    // A file that has no tests, or that crashed, is reported as one test.
    if (/\.[cm]?[jt]sx?$/.test(test.name) && file.endsWith(test.name) && !test.nesting) {
      if (status === "failed") add(file, "", status);
    } else if (!test.details || test.details.type !== "suite") {
      add(file, [...titles.slice(0, test.nesting), test.name].join(" > "), status);
    }
  }
  function emit(event, test) {
    if (typeof event === "string" && event.startsWith("test:")) {
      outermost = outermost || this;
      if (this === outermost && test) see(event, test);
    }
    return EventEmitter.prototype.emit.apply(this, arguments);
  }
  Object.defineProperty(Readable.prototype, "emit", { value: emit, writable: true, configurable: true });
  if (process.execArgv.includes("--test")) claim();
}

const program = process.argv[1] || "";
if (session) watchAssert();
if (!folder) {
  // Inside a session already. `node --test` starts a process like this one for each file.
  const files = takeSelection();
  if (process.env.NODE_TEST_CONTEXT && files.length && !files.includes(program)) process.exit(0);
} else if (/\/jest(\.js)?$/.test(program)) {
  const patterns = takeSelection().map((file) => file.replace(/[[\]()+$^{}|*?]/g, "\\$&"));
  addArguments("--json", `--outputFile=${report}.jest`, ...patterns);
} else if (/\/vitest(\.mjs)?$/.test(program)) {
  const shown = process.argv.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
  addArguments(...shown, "--reporter=json", `--outputFile.json=${report}.jest`, ...takeSelection());
} else if (/\/(_?mocha(\.js)?|mocha\/lib\/cli\/cli\.c?js)$/.test(program)) {
  watchMocha();
} else {
  watchNodeTest();
  // This may be npm, whose scripts need the shims that the one for `node` has taken off PATH.
  const shims = `${folder}/bin:`;
  if (process.env.PATH && !process.env.PATH.includes(shims)) process.env.PATH = shims + process.env.PATH;
}
