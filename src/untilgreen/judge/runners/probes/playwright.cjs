// Reports Playwright's tests. Playwright adds the reporter that PW_TEST_REPORTER names to the user's reporters.
const { begin, safely } = require("./node_report.cjs");

const runsTests = process.argv[2] === "test" && !process.argv.includes("--list");
if (runsTests && !process.env.PW_TEST_REPORTER) process.env.PW_TEST_REPORTER = __filename;

function noteTest(report, test) {
  const [, project, , ...titles] = test.titlePath(); // the root and the file have titles too
  const names = project ? [project, ...titles] : titles;
  const outcome = test.outcome();
  if (outcome === "unexpected") {
    report.test("failed", test.location.file, names);
  } else if (test.expectedStatus !== "passed") {
    report.test("skipped", test.location.file, names);
  } else if (outcome === "skipped") {
    report.stopped(); // the test was to run, and did not
  } else {
    report.test("passed", test.location.file, names);
  }
}

module.exports = function Reporter() {
  delete process.env.PW_TEST_REPORTER;
  const report = begin("playwright");
  let tests = [];
  return {
    printsToStdio: () => false,
    onBegin: safely((config, suite) => {
      tests = suite.allTests();
    }),
    onError: safely((error) => {
      report.test("errors", error.location && error.location.file, error.location ? [] : ["an error outside the tests"]);
      report.stopped();
    }),
    onEnd: safely(() => {
      for (const test of tests) noteTest(report, test);
      report.end();
    }),
  };
};
