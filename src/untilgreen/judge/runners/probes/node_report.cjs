// Write a runner's report, in the form that probe_reports.py reads. A fault here must never reach the tests.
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

// Opens a report, and removes the request from the tests' environment.
function begin(runner) {
  const unique = `${process.pid}-${process.hrtime().join("-")}`;
  const file = safely(openSync)(`${__dirname}/../report.${runner}.${unique}`, "a");
  const line = safely((text) => writeSync(file, `${text}\n`));
  safely(removeRequest)();
  return {
    test: (outcome, path, titles) => line(stringify([outcome, path || "", wellFormed(titles.join(" > ")), false])),
    stopped: () => line("stopped"),
    end: () => line("end"),
  };
}

function wellFormed(text) {
  return Buffer.from(text).toString();
}

function removeRequest() {
  const request = JSON.parse(readFileSync(`${__dirname}/../request.json`));
  for (const [name, [additions, wasSet]] of Object.entries(request)) {
    const value = process.env[name] || "";
    const original = value.replace(additions.find((addition) => value.includes(addition)) || "", "");
    if (original || (wasSet && name in process.env)) process.env[name] = original;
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
