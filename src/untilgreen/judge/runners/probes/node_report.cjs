// Write a runner's report, in the form that asking.py reads. A fault here must never reach the tests.
const { openSync, readFileSync, writeSync } = require("fs"); // a test may replace them in `fs`
const Module = require("module");

const { stringify } = JSON;

function safely(action) {
  return function (...values) {
    try {
      return action.apply(this, values);
    } catch {
      return undefined;
    }
  };
}

// Opens a report, and hides the request from the tests and from what they start.
function begin(runner) {
  const file = safely(openSync)(`${__dirname}/../report.${runner}.${process.pid}-${process.hrtime().join("-")}`, "a");
  const line = safely((text) => writeSync(file, `${text}\n`));
  safely(hideRequest)();
  return {
    test: (outcome, path, titles) => line(stringify([outcome, path || "", wellFormed(titles.join(" > ")), false])),
    stopped: () => line("stopped"),
    end: () => line("end"),
  };
}

function wellFormed(text) {
  return Buffer.from(text).toString();
}

function hideRequest() {
  for (const [name, [added, wasSet]] of Object.entries(JSON.parse(readFileSync(`${__dirname}/../request.json`)))) {
    const own = (process.env[name] || "").replace(added, "");
    if (own || (wasSet && name in process.env)) process.env[name] = own;
    else delete process.env[name];
  }
}

// Lets `change` replace what `require` returns.
function onRequire(change) {
  const load = Module._load;
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    return safely(change)(request, exported) || exported;
  };
}

module.exports = { begin, onRequire, safely };
