// untilgreen inside pi: /loop, /goal and --until. Every decision is the Python engine's.
import { type ExtensionAPI, type SessionBoundaryDraft, VERSION } from "@earendil-works/pi-coding-agent";
import { Gate, NAME } from "./gate.ts";

export default function (pi: ExtensionAPI, launcher?: string): void {
  const gate = new Gate(pi, { name: "pi", version: VERSION, launcher });
  gate.load(() => subscribe(gate.subscriber(pi), gate));
}

function subscribe(on: ExtensionAPI["on"], gate: Gate): void {
  on("session_start", (_, ctx) => gate.opened(ctx));
  on("session_shutdown", () => gate.closed());
  on("input", ({ source, text }) => void (source === "extension" || gate.userWrote(text)));
  on("before_agent_start", async (event, ctx) =>
    "prompt" in event ? { message: await gate.prompt(event.prompt, ctx) } : undefined,
  );
  on("context", (event) => gate.visible(event.messages, (content) => ({ role: "user" as const, content, timestamp: 0 })));
  on("tool_call", (event, ctx) => gate.tool(event.toolName, event.input, ctx));
  on("agent_start", (event) => gate.event(event));
  on("message_end", (event) => gate.event(event));
  on("tool_execution_start", (event) => gate.event(event));
  on("tool_execution_end", (event) => gate.event(event));
  on("session_compact", ({ compactionEntry: result }) => gate.event({ type: "compaction_end", ...{ result } }));

  on("agent_before_settle", async (event, ctx) => {
    const { message, fresh } = await gate.stop(ctx);
    if (!message) return;
    // As entries, a reset is part of the session: it survives a resume, and pi's own compaction counts with it.
    const forgotten = (fresh ? event.context.contextEntries : [])
      .filter((entry) => entry.messages.some(({ role }) => role !== "system"))
      .filter(({ sourceEntry }) => sourceEntry.type === "message" || sourceEntry.type === "custom_message")
      .map((entry): SessionBoundaryDraft => ({ type: "context_edit", targetId: entry.sourceEntry.id, replacement: null }));
    const content = gate.asShown(message);
    const feedback: SessionBoundaryDraft = { type: "custom_message", customType: NAME, content, display: true };
    return { entries: [...event.entries, ...forgotten, feedback], continue: true };
  });
  on("agent_settled", (event, ctx) => gate.settled(ctx, { aborted: event.aborted }));
}
