// untilgreen inside pi: /loop, /goal and --until. Every decision is the Python engine's.
import { type ExtensionAPI, type SessionBoundaryDraft, VERSION } from "@earendil-works/pi-coding-agent";
import * as toolkit from "@earendil-works/pi-tui";
import { type Card, CardView } from "./cards.ts";
import { withOurCommands } from "./completion.ts";
import { Gate } from "./gate.ts";
import { CARDS, NAME } from "./screen.ts";

const COMMANDS = ["loop", "goal", "until", "objective"];

export default function (pi: ExtensionAPI, launcher?: string): void {
  const gate = new Gate(pi, { name: "pi", version: VERSION, launcher });
  gate.load(() => subscribe(gate.subscriber(pi), gate, pi));
}

function subscribe(on: ExtensionAPI["on"], gate: Gate, pi: ExtensionAPI): void {
  pi.registerEntryRenderer<Card>(CARDS, ({ data: card }, { expanded, keyText }, theme) => {
    const expandKey = keyText?.("app.tools.expand"); // an older pi does not say
    return card && new CardView(card, expanded, toolkit, theme, expandKey);
  });

  on("session_start", (_, ctx) => {
    if (ctx.mode === "tui") {
      gate.transcript = { toolkit, add: (card) => pi.appendEntry(CARDS, card) };
      ctx.ui.addAutocompleteProvider((provider) => withOurCommands(provider, COMMANDS, gate.suggest));
    }
    return gate.opened(ctx);
  });
  on("session_shutdown", () => gate.closed());
  on("input", ({ source, text }) => void (source === "extension" || gate.userWrote(text)));
  on("before_agent_start", async (event, ctx) =>
    "prompt" in event ? { message: await gate.prompt(event.prompt, ctx) } : undefined,
  );
  on("context", (event) => gate.visible(event.messages, (content) => ({ role: "user" as const, content, timestamp: 0 })));
  on("tool_call", (event, ctx) => gate.tool(event, ctx));
  on("tool_result", (event) => gate.toolResult(event));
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
    const display = !gate.transcript; // else a card shows the check
    const feedback: SessionBoundaryDraft = { type: "custom_message", customType: NAME, content: message, display };
    return { entries: [...event.entries, ...forgotten, feedback], continue: true };
  });
  on("agent_settled", (event, ctx) => gate.settled(ctx, { aborted: event.aborted }));
}
