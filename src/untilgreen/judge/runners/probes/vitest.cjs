// Reports Vitest's tests. An option would replace the user's reporters, so vitest_loader.mjs adds ours to them.
const Module = require("module");
const { pathToFileURL } = require("url");
const { begin, safely } = require("./node_report.cjs");
const { hasSelection, leavesOut } = require("./node_selection.cjs");

let report;

function noteTask(task, file, titles) {
  const result = task.result || {};
  if (task.tasks) {
    if (result.errors && result.errors.length) {
      report.test("errors", file, titles);
      if (!task.tasks.some((child) => child.result && child.result.state !== "skip")) report.stopped();
    }
    for (const child of task.tasks) noteTask(child, file, [...titles, child.name]);
  } else if (result.state === "fail") {
    report.test("failed", file, titles);
  } else if (result.state === "pass") {
    report.test(task.fails ? "skipped" : "passed", file, titles);
  } else if (["skip", "todo"].includes(result.state || task.mode)) {
    report.test("skipped", file, titles);
  } else {
    report.stopped();
  }
}

const runOnlySelectedFiles = safely((vitest) => {
  const finder = vitest.specifications || vitest; // Vitest 3 moved the method
  const filter = finder.filterTestsBySource.bind(finder);
  finder.filterTestsBySource = async (specifications) => {
    const found = await filter(specifications);
    return found.filter((specification) => !leavesOut(specification.moduleId || specification[1]));
  };
  vitest.config.passWithNoTests = true;
  // A few tests cannot reach the whole suite's thresholds.
  if (vitest.coverageProvider) vitest.coverageProvider.options.thresholds = undefined;
});

function reporter() {
  let vitest;
  let hasEnded = false;
  const start = () => {
    if (!report) report = begin("vitest");
  };
  const end = safely((files, errors) => {
    if (hasEnded) return;
    hasEnded = true;
    for (const file of files) noteTask(file, file.filepath, []);
    const mindsErrors = !vitest.config.dangerouslyIgnoreUnhandledErrors;
    if (mindsErrors && errors && errors.length) report.test("errors", "", ["an unhandled error"]);
    if (vitest.isCancelling || files.some((file) => !file.result && file.mode === "run")) report.stopped();
    report.end();
  });
  return {
    onInit(context) {
      vitest = context;
      if (hasSelection) runOnlySelectedFiles(vitest);
    },
    onPathsCollected: start, // until Vitest 3
    onFinished: end,
    onTestRunStart: start,
    onTestRunEnd: safely((modules, errors) => end(modules.map((found) => found.task), errors)),
  };
}

globalThis[Symbol.for("untilgreen.reporter")] = reporter;
if (parseInt(process.versions.node, 10) >= 25) {
  // These versions deprecate `register`.
  const { withOurReporter } = require("./vitest_loader.mjs");
  Module.registerHooks({ load: (url, context, next) => withOurReporter(url, next(url, context)) });
} else {
  Module.register(pathToFileURL(`${__dirname}/vitest_loader.mjs`));
}
