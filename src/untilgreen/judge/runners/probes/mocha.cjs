// Reports Mocha's tests. Mocha takes one reporter, which is the user's, so this listens to its runner.
const { begin, onRequire, safely } = require("./node_report.cjs");

let first; // the Mocha to report; a test may create another
let report;
let loading; // the test file that is being loaded

const open = safely((mocha) => {
  if (first) return;
  first = mocha;
  report = begin("mocha");
  mocha.suite.on("pre-require", (_, file) => (loading = file));
  mocha.suite.on("post-require", () => (loading = undefined));
  process.on("exit", (code) => {
    if (code && loading) report.test("errors", loading, []);
  });
});

const follow = safely((mocha, runner) => {
  const fileOf = (test) => test.file || (test.parent && test.parent.file);
  const note = (outcome) => safely((test) => report.test(outcome, fileOf(test), test.titlePath()));
  runner.on("pass", note("passed"));
  runner.on("pending", note("skipped"));
  runner.on("fail", safely((test) => {
    if (mocha.options.bail) report.stopped();
    if (test.type !== "hook") return note("failed")(test);
    const titles = test.titlePath();
    const hook = titles.pop().replace(/ (for|in) ".*"$/, "");
    report.test("errors", fileOf(test), [...titles, hook]);
    if (!hook.startsWith('"after all"')) report.stopped();
  }));
  runner.once("end", report.end);
});

function attach({ prototype }) {
  for (const name of ["loadFiles", "loadFilesAsync", "run"]) {
    const original = prototype[name];
    if (!original) continue;
    prototype[name] = function () {
      open(this);
      const result = original.apply(this, arguments);
      if (name === "run" && this === first) follow(this, result);
      return result;
    };
  }
}

let isAttached = false;
onRequire((request, exported) => {
  if (!isAttached && typeof exported === "function" && exported.name === "Mocha" && exported.prototype.run) {
    isAttached = true;
    attach(exported);
  }
});
