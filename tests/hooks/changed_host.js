// pi or omp in print mode, less the members named in $MISSING. The prompt is on stdin, and the agent makes `done`.
// Like the real ones, it only logs what an extension throws, and exits 0.
const [name, ...words] = process.argv.slice(2);
const handlers = {};
const commands = {};
const override = (id, value) => console.log(`${id}=${value}`);
let idle = true;

const ctx = {
  cwd: process.cwd(),
  hasUI: false,
  sessionManager: { getSessionId: () => "one", getSessionFile() {}, getEntries: () => [] },
  isIdle: () => idle,
  abort() {},
  ui: { setStatus() {} },
};
const api = {
  pi: { VERSION: "99.0.0", settings: { override }, Settings: { instance: { override } }, AgentSession: class { prompt() {} } },
  on: (event, handler) => (handlers[event] ??= []).push(handler),
  registerFlag() {},
  registerCommand: (command, { handler }) => (commands[`/${command}`] = handler),
  getFlag: (flag) => (words[0] === `--${flag}` ? words[1] : undefined),
  appendEntry() {},
  registerEntryRenderer() {},
  sendUserMessage: (text) => void turn(text),
};
const host = { api, ctx, events: { session_start: 1, before_agent_start: 1, message_end: 1, agent_end: 1, agent_settled: 1 } };
for (const path of process.env.MISSING.split(" ")) {
  const keys = path.split(".");
  const last = keys.pop();
  delete keys.reduce((owner, key) => owner[key], host)[last];
}

async function logged(work) {
  try {
    await work();
  } catch (error) {
    console.error(`Extension error: ${error}`);
  }
}

async function emit(type, event = {}) {
  if (host.events[type]) for (const handler of handlers[type] ?? []) await logged(() => handler({ type, ...event }, ctx));
}

async function turn(prompt) {
  idle = false;
  await emit("before_agent_start", { prompt });
  if (prompt.startsWith("delegate")) await subagent();
  await Bun.write("done", "");
  await emit("message_end", { message: { role: "assistant", content: [], stopReason: "stop" } });
  await emit(name === "pi" ? "agent_settled" : "agent_end", { messages: [] });
  idle = true;
}

// omp loads the extension again for it.
async function subagent() {
  const own = {};
  const ownCtx = { ...ctx, agent: { kind: "sub" } };
  await load({ ...api, on: (event, handler) => (own[event] = handler), registerCommand() {}, getActiveTools: () => [] });
  for (const type of ["session_start", "before_agent_start"]) await logged(() => own[type]({ prompt: "help" }, ownCtx));
}

function load(given) {
  return logged(async () => (await import(`./extensions/${name}.ts`)).default(given, process.env.LAUNCHER));
}

await load(api);
await emit("session_start");
const prompt = await Bun.stdin.text();
const [first, ...rest] = prompt.split(" ");
await (commands[first] ? logged(() => commands[first](rest.join(" "), ctx)) : turn(prompt));
for (const handler of handlers.session_shutdown ?? []) await logged(() => handler({}, ctx));
process.exit(0);
