// What the pi and omp extensions share: relay the host's events to the engine, and apply its answers.
import { setTimeout as sleep } from "node:timers/promises";
import type { Suggest } from "./completion.ts";
import type { Question } from "./dialog.ts";
import { type Answer, Engine, launching } from "./engine.ts";
import { asksForGate, exit } from "./exit.ts";
import { forTheModel, type Message } from "./model-context.ts";
import * as screen from "./screen.ts";
import { NAME, type Transcript, type Ui } from "./screen.ts";

const FLAGS = {
  until: "Keep working until this command exits 0",
  "loop-max": "At most this many rounds",
  "loop-mode": "What a round remembers: keep, compact or reset",
};
const COMMANDS = { loop: "loop", until: "loop", goal: "goal", objective: "goal" } as const;
const HELP = {
  loop: "Work in rounds until a check passes: [COUNT|TIME] [--until CMD] TASK, or help",
  goal: "Keep an objective open until the project's check passes: OBJECTIVE, or help",
};
const ESCAPE = /^\x1b(\[27(;1(:1)?)?u)?$/;
const START_SECONDS = 10;
const REST_POLL_MS = 50;

/** The part of a handler's context that both hosts have. */
export interface Context {
  cwd: string;
  hasUI: boolean;
  model?: { provider: string; id: string; cost?: { input: number; output: number } };
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined; getEntries(): readonly object[] };
  isIdle(): boolean;
  abort(): void;
  ui: Ui;
}

export interface Api {
  registerFlag(name: string, options: { type: "string"; description: string }): void;
  registerCommand(name: string, options: { description: string; handler(line: string, ctx: Context): Promise<void> }): void;
  getFlag(name: string): boolean | string | undefined;
  sendUserMessage(text: string, options?: { deliverAs?: "followUp" }): unknown;
  appendEntry(type: string): void;
}

interface Host {
  name: string;
  version?: string;
  launcher?: string;
  prepare?(ctx: Context): Promise<void>; // makes a headless host wait for a loop that a command starts
}

export interface ToolCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
}

export class Gate {
  transcript?: Transcript; // only in a terminal interface
  lastKey = "";
  private task = "";
  private readonly engine: Engine;
  private ctx!: Context;
  private loadFault?: unknown;
  private freshMessage?: string;
  private restOfMessage = "";
  private deciding = 0;
  private waitingPrompts = 0;
  private handedOver?: Answer;
  private turnIsOpen = false;
  private turnWasJudged = false; // another extension may still send the agent back to work
  private marked = false;
  private isClosed = false;
  private cannotSuggest = false;
  private startTimer?: ReturnType<typeof setTimeout>;
  private stopListening = () => {};
  private readonly onTerminate = () => this.engine.tell({ type: "cancel", signal: 15 });

  constructor(
    private readonly api: Api,
    private readonly host: Host,
  ) {
    const argv = () => [...launching(host.launcher), "hook", host.name];
    this.engine = new Engine(argv, (answer) => this.inBackground(async () => this.apply(answer)));
  }

  // A host only logs what an extension throws, and goes on. So everything that it calls is wrapped in `guarded`.

  /** Register the flags, the commands and the handlers. It never throws, or the host would drop all of them. */
  load(subscribe: () => void): void {
    const hearsCommands = this.registers(() => {
      for (const [name, kind] of Object.entries(COMMANDS)) {
        const handler = this.guarded((line: string, ctx: Context) => this.command(kind, line, ctx));
        this.api.registerCommand(name, { description: HELP[kind], handler });
      }
    });
    this.registers(() => {
      for (const [name, description] of Object.entries(FLAGS)) this.api.registerFlag(name, { type: "string", description });
    });
    const hearsPrompts = this.registers(subscribe);
    if (!hearsCommands && !hearsPrompts && !process.stdin.isTTY) exit.asked = true; // a piped prompt may have asked
    if (this.loadFault) this.fail(this.loadFault);
  }

  private registers(register: () => void): boolean {
    try {
      register();
      return true;
    } catch (error) {
      this.loadFault ??= error;
      return false;
    }
  }

  /** The host's `on`, with every handler guarded. */
  subscriber<A extends { on(event: never, handler: never): unknown }>(api: A): A["on"] {
    return (event, handler) => api.on(event, this.guarded(handler) as never);
  }

  private guarded<E, R>(handler: (event: E, ctx: Context) => Promise<R>): typeof handler {
    return async (event, ctx) => {
      try {
        if (ctx?.hasUI) exit.interactive = true;
        return await handler(event, ctx);
      } catch (error) {
        this.fail(error);
        throw error; // so that a tool call stays blocked
      }
    };
  }

  private inBackground(work: () => Promise<unknown>): void {
    work().catch((error) => this.fail(error));
  }

  /** Say why the gate cannot work, and end its run. A headless host with no run to wind up exits at once. */
  private fail(error: unknown): void {
    const { name, version } = this.host;
    const cause = `The extension failed in ${name} ${version ?? "of unknown version"} (${error})`;
    const reason = `${cause}. Upgrade untilgreen, or drive the agent from outside: loop --agent ${name}`;
    exit.asked ||= this.marked;
    exit.failed ||= exit.asked;
    this.show({ notice: `loop: this work is NOT checked. ${reason}`, level: "error" });
    if (this.task) this.engine.tell({ type: "fault", reason });
    else if (exit.isOurs && this.ctx) process.exit(70);
  }

  private get flags(): Record<string, unknown> {
    const given = Object.keys(FLAGS).map((name) => [name, this.api.getFlag(name)]);
    return Object.fromEntries(given.filter(([, value]) => value !== undefined));
  }

  private get armed(): boolean {
    return Object.keys(this.flags).length > 0;
  }

  /** Whether a prompt may open a round. Until it may, the engine is not even started. */
  get mayGate(): boolean {
    return this.armed || this.marked || this.engine.running;
  }

  private async ask(ctx: Context, message: object): Promise<Answer> {
    this.ctx = ctx;
    if (this.loadFault) throw this.loadFault;
    process.off("SIGTERM", this.onTerminate).on("SIGTERM", this.onTerminate); // or the host waits for the check to end
    const { model, sessionManager } = ctx;
    const host = {
      version: this.host.version ?? "",
      conversation: sessionManager.getSessionId(),
      file: sessionManager.getSessionFile(),
      cwd: ctx.cwd,
      interactive: ctx.hasUI,
      draws: Boolean(this.transcript),
      idle: ctx.isIdle(),
      model: model && `${model.provider}/${model.id}`,
      priced: Boolean(model?.cost?.input || model?.cost?.output),
      flags: this.flags,
    };
    const answer = await this.decision({ ...message, host });
    if (answer.fresh) this.freshMessage = answer.message;
    if (answer.message || answer.context) this.turnIsOpen = true;
    if (!answer.message || !this.waitingPrompts) return answer;
    this.handedOver = answer; // the user wrote during the check, and the turn that this starts is the round
    return {};
  }

  private async decision(message: object): Promise<Answer> {
    const answered = this.engine.request(message);
    this.deciding++;
    const answer = await answered;
    this.deciding--;
    return answer;
  }

  private apply(answer: Answer): void {
    if (answer.exit !== undefined) exit.verdict = answer.exit;
    this.show(answer);
    if (answer.task !== undefined) this.setTask(answer.task);
  }

  private show(answer: Answer): void {
    try {
      if (this.ctx.hasUI) screen.show(answer, this.ctx.ui, this.transcript);
      else if (answer.notice) console.error(answer.notice);
      if (answer.abort) this.ctx.abort();
    } catch {
      if (answer.notice) console.error(answer.notice); // there is no conversation yet, or it has been replaced
    }
    const { ask: question, at_rest: later } = answer;
    if (question) this.inBackground(() => this.askTheUser(question));
    if (later) this.whenAtRest(() => this.showAfterTheRun(later));
  }

  private async showAfterTheRun(answer: Answer): Promise<void> {
    await this.transcript?.flush?.();
    if (!this.task) this.show(answer); // else the user has moved on to another run
  }

  private async askTheUser(question: Question): Promise<void> {
    const choice = await screen.ask(question, this.ctx.ui, this.transcript).catch(() => undefined);
    const answer = { type: "answer", topic: question.topic, choice };
    if (!question.topic) this.engine.tell(answer);
    else if (choice !== undefined) this.send(await this.ask(this.ctx, answer));
  }

  /** Do this once no turn is going on or about to begin, unless the conversation is closed first. */
  whenAtRest(work: () => Promise<void>): void {
    const isBusy = () => this.deciding || (this.task && this.turnIsOpen) || !this.ctx.isIdle();
    this.inBackground(async () => {
      do await sleep(REST_POLL_MS, undefined, { ref: false });
      while (!this.isClosed && isBusy());
      if (!this.isClosed) await work();
    });
  }

  /** For Tab. An engine that cannot start says so once, and not at every key. */
  readonly suggest: Suggest = async (line, isAskedFor) => {
    if (this.cannotSuggest) return [];
    const { suggestions } = await this.engine.request({ type: "complete", line, is_asked_for: isAskedFor });
    this.cannotSuggest = !suggestions;
    return suggestions ?? [];
  };

  private setTask(task: string): void {
    const began = task && !this.task;
    this.task = task;
    if (!task) this.restOfMessage = ""; // its turn never began
    if (!began) return;
    exit.asked = true;
    exit.verdict = undefined;
    process.env.LOOP_GATE = "1"; // for subagents in processes of their own
    if (!this.marked) this.api.appendEntry(NAME); // so that a resumed conversation asks the engine for its goal
    this.marked = true;
  }

  async opened(ctx: Context): Promise<void> {
    this.ctx = ctx;
    this.isClosed = false;
    this.freshMessage = undefined;
    this.turnWasJudged = false;
    exit.asked ||= this.armed;
    this.marked = ctx.sessionManager.getEntries().some((entry) => "customType" in entry && entry.customType === NAME);
    this.stopListening();
    if (ctx.hasUI) this.stopListening = ctx.ui.onTerminalInput((data) => void this.keyPressed(data));
    if (this.marked || this.engine.running) await this.ask(ctx, { type: "open" });
  }

  private keyPressed(key: string): void {
    this.lastKey = key;
    if (ESCAPE.test(key)) this.cancel();
  }

  /** What the agent does from here on is no longer the work of a turn that was judged. */
  userWrote(text = ""): void {
    this.turnWasJudged = false;
    if (this.task && /^\s*[^\s/!]/.test(text)) this.engine.tell({ type: "remark", text }); // and not a command
  }

  /** Esc while the engine is checking; in mid-turn it is the host that aborts. */
  cancel(): void {
    if (this.deciding) this.engine.tell({ type: "cancel" });
  }

  async closed(): Promise<void> {
    this.isClosed = true;
    this.stopListening();
    clearTimeout(this.startTimer);
    const wasRunning = Boolean(this.task);
    await this.engine.close();
    if (wasRunning) exit.verdict = undefined;
    process.off("SIGTERM", this.onTerminate);
  }

  private async command(name: string, line: string, ctx: Context): Promise<void> {
    exit.asked = true;
    this.ctx = ctx;
    this.userWrote();
    const start = async () => this.send(await this.ask(ctx, { type: "command", name, line }));
    if (ctx.hasUI) return this.inBackground(start);
    await this.host.prepare?.(ctx);
    await start();
    await this.finished();
  }

  /** For a headless host, which would otherwise exit at the first moment of rest. */
  async finished(): Promise<void> {
    while (this.task || this.deciding || !this.ctx.isIdle()) await new Promise((resolve) => setTimeout(resolve, 10));
  }

  /** Start a round from rest. Neither host says so when it will not start one, for want of a key or a model. */
  send({ message, lead, fresh }: Answer): void {
    if (!message) return;
    const error = `No API key or model: ${this.host.name} did not start the turn`;
    const giveUp = async () => (this.ctx.isIdle() && !this.deciding ? this.settled(this.ctx, { error }) : wait());
    const wait = () => void (this.startTimer = setTimeout(() => this.inBackground(giveUp), START_SECONDS * 1000));
    wait();
    if (!this.ctx.isIdle()) {
      this.api.sendUserMessage(message, { deliverAs: "followUp" });
      return;
    }
    // The user sees the task, and a card for the check. The model gets the rest beside the task, from `prompt`.
    const shown = this.transcript && lead ? lead : message;
    this.restOfMessage = message.slice(shown.length).trim();
    if (fresh) this.freshMessage = shown;
    this.api.sendUserMessage(shown);
  }

  async prompt(text: string, ctx: Context): Promise<{ customType: string; content: string; display: boolean } | undefined> {
    if (this.turnWasJudged && !this.task) return; // in omp, another extension's answer to the stop
    if (this.loadFault && asksForGate(text)) exit.asked = true; // a command that could not be registered
    if (!this.mayGate && !(this.loadFault && exit.asked)) return;
    this.waitingPrompts++;
    const answer = await this.ask(ctx, { type: "prompt", text });
    this.waitingPrompts--;
    if (this.handedOver?.fresh) this.freshMessage = text;
    answer.context ||= this.handedOver?.message || this.restOfMessage;
    this.handedOver = undefined;
    this.restOfMessage = "";
    if (answer.exit !== undefined) exit.asked = true;
    // No model call is made in place of a gate that was asked for.
    if (!ctx.hasUI && answer.exit !== undefined && this.armed) process.exit(answer.exit);
    if (answer.exit === 130) ctx.abort();
    return answer.context ? { customType: NAME, content: answer.context, display: false } : undefined;
  }

  /** Waited for, so that a spent budget stops the agent before its next request. */
  async event(event: { type: string }): Promise<void> {
    if (event.type === "agent_start") clearTimeout(this.startTimer);
    if (event.type === "tool_execution_start" && this.turnWasJudged) this.turnIsOpen = true;
    if (this.task) await this.engine.request({ type: "event", raw: JSON.stringify(event) });
    else if (event.type === "agent_start" && this.marked) await this.ask(this.ctx, { type: "chat", goes_on: true });
  }

  /** A tool is about to run. The engine may refuse it, and notes the files that it names. */
  async tool(call: ToolCall, ctx: Context): Promise<{ block: true; reason: string } | undefined> {
    const isUnderAnotherProcess = !this.marked && Boolean(process.env.LOOP_GATE);
    const isGated = Boolean(this.task) || isUnderAnotherProcess;
    if (!isGated && !this.marked) return;
    const { toolCallId, toolName, input } = call;
    const request = { type: "tool", call: toolCallId, name: toolName, input, cwd: ctx.cwd, is_gated: isGated };
    const { refusal } = await this.decision(request);
    return refusal ? { block: true, reason: refusal } : undefined;
  }

  /** Waited for, so that the engine sees the files before the next tool changes them. */
  async toolResult({ toolCallId }: { toolCallId: string }): Promise<void> {
    if (this.marked && this.engine.running) await this.engine.request({ type: "tool_result", call: toolCallId });
  }

  /** The agent wants to stop. */
  async stop(ctx: Context, how: object = {}): Promise<Answer> {
    if (!this.turnIsOpen || !(this.task || this.turnWasJudged)) return {};
    this.turnIsOpen = false;
    this.turnWasJudged = true;
    return this.ask(ctx, { type: "stop", ...how });
  }

  /** The agent has stopped. If that was without asking, as after an abort, the engine hears of it now. */
  async settled(ctx: Context, how: { aborted?: boolean; error?: string }): Promise<void> {
    if (!this.task) this.engine.tell({ type: "chat", goes_on: false });
    const answer = await this.stop(ctx, how);
    this.turnWasJudged = false;
    this.send(answer);
  }

  visible<M extends Message>(stored: M[], asMessage: (text: string) => M): { messages: M[] } | undefined {
    const messages = forTheModel(stored, this.task, this.freshMessage, asMessage);
    return messages && { messages };
  }
}
