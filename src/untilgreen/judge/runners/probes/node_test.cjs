// Reports the tests of one file, in the process that `node --test` starts for it.
// A reporter of ours would replace the user's, so this listens to the stream that feeds the reporters.
const { Readable } = require("stream");
const { begin, safely } = require("./node_report.cjs");

const file = process.argv[1];
const report = begin("node_test");
const titles = [];
let hasTests = false;
let hasFailure = false;
let hasFinished = false;

function note(outcome, names) {
  hasFailure = hasFailure || outcome === "failed" || outcome === "errors";
  report.test(outcome, file, names);
}

const listen = safely(({ type, data }) => {
  if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
  if (type === "test:plan" && data.nesting === 0) hasFinished = true;
  if (type !== "test:pass" && type !== "test:fail") return;
  hasTests = true;
  const names = [...titles.slice(0, data.nesting), data.name];
  const isSetAside = [data.skip, data.todo, data.expectFailure].some((mark) => mark !== undefined && mark !== false);
  const cause = data.details.error && data.details.error.failureType;
  const isSuite = data.details.type === "suite";
  const isWholeFile = data.name === file || data.name === "<root>";
  if (cause === "hookFailed" && isWholeFile) {
    note("errors", []);
  } else if (!isSuite) {
    const outcome = type === "test:pass" ? "passed" : "failed";
    note(isSetAside ? "skipped" : outcome, names);
  } else if (data.skip) {
    note("skipped", names);
  } else if (cause && cause !== "subtestsFailed" && !isSetAside) {
    note("errors", names);
  }
  if (isSuite && cause === "testCodeFailure") report.stopped();
});

const { push } = Readable.prototype;
let stream; // only the first stream is reported; a test may run tests of its own
Readable.prototype.push = function (event) {
  if (!stream && this.constructor.name === "TestsStream") stream = this;
  if (this === stream && event) listen(event);
  return push.apply(this, arguments);
};

let hasEmptiedEventLoop = false; // stays false after process.exit()
process.once("beforeExit", () => (hasEmptiedEventLoop = true));
process.on("exit", (code) => {
  if (code && !hasFailure) {
    note("errors", []);
    report.stopped();
  } else if (!hasTests) {
    note("skipped", []);
  }
  if (hasFinished || hasEmptiedEventLoop || code) report.end();
});
