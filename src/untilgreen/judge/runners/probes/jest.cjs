// Reports Jest's tests. A reporter of ours would replace the user's, so this wraps Jest's own addResult.
const { begin, onRequire, safely } = require("./node_report.cjs");
const { hasSelection, leavesOut } = require("./node_selection.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };
let report;

const noteFile = safely(({ testFilePath, testResults, testExecError }) => {
  for (const test of testResults) {
    const isExpectedFailure = test.failing && test.status === "passed";
    const outcome = isExpectedFailure ? "skipped" : OUTCOMES[test.status] || "skipped";
    report.test(outcome, testFilePath, [...test.ancestorTitles, test.title]);
  }
  if (testExecError) report.test("errors", testFilePath, []);
  if (testExecError && !testResults.length) report.stopped();
});

function replacing(exported, name, replacement) {
  return Object.create(exported, { [name]: { value: replacement, enumerable: true } });
}

const runOnlySelectedFiles = safely(({ prototype }, options) => {
  const { getTestPaths } = prototype;
  prototype.getTestPaths = async function (...values) {
    const found = await getTestPaths.apply(this, values);
    return { ...found, tests: found.tests.filter((test) => !leavesOut(test.path)) };
  };
  options.passWithNoTests = true;
  options.coverageThreshold = "{}"; // a few tests cannot reach the whole suite's threshold
});

onRequire((request, exported) => {
  if (request === "@jest/test-result" && exported.addResult) {
    return replacing(exported, "addResult", (all, result) => {
      noteFile(result);
      return exported.addResult(all, result);
    });
  }
  if (request === "@jest/core" && exported.runCLI) {
    return replacing(exported, "runCLI", async (options, ...rest) => {
      const runsNoTests = options.listTests || options.showConfig || options.clearCache;
      if (report || runsNoTests) return exported.runCLI(options, ...rest);
      report = begin("jest");
      if (hasSelection) runOnlySelectedFiles(exported.SearchSource, options);
      const ran = await exported.runCLI(options, ...rest);
      if (ran.results && ran.results.wasInterrupted) report.stopped();
      report.end();
      return ran;
    });
  }
});
