// Node loads this into each process of a check, through NODE_OPTIONS. In a test runner it attaches that runner's probe.
// This file must work on every version of Node.
try {
  var program = (process.argv[1] || "").split("/node_modules/").pop();
  var name = program === process.argv[1] ? program.split("/").pop() : program;
  if (!require("worker_threads").isMainThread) {
    // A worker's tests are reported by its parent.
  } else if (process.env.NODE_TEST_CONTEXT) {
    require("./node_test.cjs");
  } else if (/vitest/.test(name)) {
    require("./vitest.cjs");
  } else if (/playwright/.test(name)) {
    require("./playwright.cjs");
  } else if (/mocha/.test(name)) {
    require("./mocha.cjs");
  } else if (/jest|react-scripts/.test(name)) {
    require("./jest.cjs");
  }
} catch (error) {
  // The runner goes on without a probe, and its output is parsed.
}
