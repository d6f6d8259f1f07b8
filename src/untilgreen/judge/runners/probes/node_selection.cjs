// The test files that this run of the check is limited to, if any.
const { readFileSync, realpathSync, writeFileSync } = require("fs");
const { safely } = require("./node_report.cjs");

const isCached = process.env.TURBO_HASH || process.env.NX_TASK_HASH; // a partial run would be replayed as a full run
const listed = isCached ? undefined : safely(readFileSync)(`${__dirname}/../selection.json`);
const files = new Set(listed ? JSON.parse(listed) : []);

// Whether the tests of this file are not to run. If so, records that the run is partial.
const leavesOut = safely((path) => {
  if (files.has(realpathSync(path))) return false;
  writeFileSync(`${__dirname}/../narrowed`, "");
  return true;
});

module.exports = { hasSelection: files.size > 0, leavesOut };
