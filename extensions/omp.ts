// untilgreen inside omp: /until, /objective and --until. Every decision is the Python engine's.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { withOurCommands } from "./completion.ts";
import { exit } from "./exit.ts";
import { Gate, type ToolCall } from "./gate.ts";
import { holdPrintMode, JOBS_HINT, turnJobsOff } from "./omp-internals.ts";
import { OmpTranscript } from "./omp-transcript.ts";

const SLICE_MS = Number(process.env.LOOP_OMP_SLICE_MS ?? 20_000);
const COMMANDS = ["until", "objective"];
const NAMES = "untilgreen: here /loop and /goal are omp's own. Use /until and /objective to let a script decide.";
// omp loads the extension again for each subagent, whose tool calls are the main conversation's business.
const shared = globalThis as { untilgreenGate?: Gate };

/** omp drops a handler after 30 s and goes on as if it had agreed. So each handler waits a while, then adds another. */
function patiently<E extends object, R>(
  register: (handler: (event: E, ctx: ExtensionContext) => Promise<R | undefined>) => void,
  work: (event: E, ctx: ExtensionContext) => Promise<R | undefined>,
): void {
  const pending = new Map<unknown, Promise<{ result: R | undefined }>>();
  let handlers = 0;
  const add = (position = handlers++) =>
    register(async (event, ctx) => {
      const key = "toolCallId" in event ? event.toolCallId : "";
      if (position === 0) pending.set(key, work(event, ctx).then((result) => ({ result })));
      if (!pending.has(key)) return;
      const done = await Promise.race([pending.get(key), sleep(SLICE_MS, undefined, { ref: false })]);
      if (done) pending.delete(key);
      else if (position === handlers - 1) add();
      return done?.result;
    });
  add();
}

/** Where omp does not say so, a subagent is known by the tool with which it ends. */
function servesSubagent(omp: ExtensionAPI, ctx: ExtensionContext & { agent?: { kind: string } }): boolean {
  if (!shared.untilgreenGate) return false;
  return ctx.agent ? ctx.agent.kind === "sub" : omp.getActiveTools().includes("yield");
}

/** The same folder as `state_dir` in system/places.py. */
function stateFolder(): string {
  const chosen = process.env.LOOP_STATE_DIR;
  if (chosen) return chosen.replace(/^~(?=\/|$)/, () => homedir());
  const base = process.env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(base) ? base : join(homedir(), ".local/state"), "untilgreen");
}

function isFirstStart(): boolean {
  const marker = join(stateFolder(), "omp-names-told");
  if (existsSync(marker)) return false;
  mkdirSync(dirname(marker), { recursive: true, mode: 0o700 });
  writeFileSync(marker, "");
  return true;
}

async function joinTheInterface(omp: ExtensionAPI, gate: Gate, ui: ExtensionContext["ui"]): Promise<OmpTranscript> {
  // Not at the top of the file: if that import failed, omp would run a headless task with no gate, and exit 0.
  const toolkit = await import("@oh-my-pi/pi-tui");
  // omp does not tell a provider whether Tab was pressed.
  const suggest = (line: string) => gate.suggest(line, toolkit.matchesKey(gate.lastKey, "tab"));
  ui.addAutocompleteProvider((provider) => withOurCommands(provider, COMMANDS, suggest));
  const transcript = new OmpTranscript(omp, ui, toolkit, (work) => gate.whenAtRest(work));
  gate.transcript = transcript;
  return transcript;
}

export default function (omp: ExtensionAPI, launcher?: string): void {
  exit.hint = JOBS_HINT;
  const gate = new Gate(omp, { name: "omp", version: omp.pi?.VERSION, launcher, prepare: () => turnJobsOff(omp) });
  gate.load(() => subscribe(gate.subscriber(omp), gate, omp));
}

function subscribe(on: ExtensionAPI["on"], gate: Gate, omp: ExtensionAPI): void {
  let isSubagent = false;
  let told = false;
  let transcript: OmpTranscript | undefined;

  on("session_start", async (_, ctx) => {
    isSubagent = servesSubagent(omp, ctx);
    if (isSubagent) return;
    shared.untilgreenGate = gate;
    if (ctx.mode === "tui") transcript ??= await joinTheInterface(omp, gate, ctx.ui);
    await gate.opened(ctx);
    if (!ctx.hasUI && gate.mayGate) {
      await turnJobsOff(omp);
      holdPrintMode(omp, ctx, () => gate.finished());
    }
    if (ctx.mode === "tui" && (told = isFirstStart())) ctx.ui.notify(NAMES, "warning");
  });
  on("input", ({ text, source }, ctx) => {
    gate.userWrote(source === "extension" ? "" : text);
    if (told || !/^\/(loop|goal)\b/.test(text)) return;
    told = true;
    ctx.ui.notify(NAMES, "warning");
  });
  on("session_switch", (_, ctx) => gate.opened(ctx));
  on("session_branch", (_, ctx) => gate.opened(ctx));
  on("session_shutdown", () => gate.closed());
  on("context", (event) => gate.visible(event.messages, (content) => ({ role: "user" as const, content, timestamp: 0 })));
  on("tool_result", (event) => (shared.untilgreenGate ?? gate).toolResult(event));
  on("agent_start", (event) => gate.event(event));
  on("message_end", (event) => gate.event(event));
  on("tool_execution_start", (event) => gate.event(event));
  on("tool_execution_end", (event) => gate.event(event));
  on("auto_compaction_end", (event) => gate.event(event));

  patiently<{ prompt: string }, { message: Awaited<ReturnType<Gate["prompt"]>> }>(
    (handler) => on("before_agent_start", handler),
    async (event, ctx) => {
      const message = isSubagent ? undefined : await gate.prompt(event.prompt, ctx);
      if (!message) return;
      const cards = transcript?.take() ?? [];
      return { message: { ...message, display: cards.length > 0, details: cards } };
    },
  );
  patiently<ToolCall, Awaited<ReturnType<Gate["tool"]>>>(
    (handler) => on("tool_call", handler),
    (event, ctx) => (shared.untilgreenGate ?? gate).tool(event, ctx),
  );
  patiently<{ signal: AbortSignal }, { decision: "block"; reason: string }>(
    (handler) => on("session_stop", handler),
    async ({ signal }, ctx) => {
      const cancel = () => gate.cancel();
      signal.addEventListener("abort", cancel);
      const { message } = await gate.stop(ctx);
      signal.removeEventListener("abort", cancel);
      if (!message) return;
      await transcript?.flush();
      return { decision: "block", reason: message };
    },
  );
  patiently<{ willContinue?: boolean; messages: object[] }, void>(
    (handler) => on("agent_end", handler),
    async ({ willContinue, messages }, ctx) => {
      const aborted = messages.some((message) => "stopReason" in message && message.stopReason === "aborted");
      if (!willContinue) await gate.settled(ctx, { aborted });
    },
  );
}
