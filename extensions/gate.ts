// What the pi and omp extensions share: relay the host's events to the engine, and apply its answers.
import { type Answer, Engine, launching } from "./engine.ts";
import { asksForGate, exit } from "./exit.ts";
import { Folding } from "./folding.ts";

const FLAGS = {
  until: "Keep working until this command exits 0",
  "loop-max": "At most this many rounds",
  "loop-mode": "What a round remembers: keep, compact or reset",
};
const COMMANDS = { loop: "loop", until: "loop", goal: "goal", objective: "goal" } as const;
const HELP = {
  loop: "[COUNT|TIME] --until CMD TASK, or status, pause, resume, stop",
  goal: "OBJECTIVE, decided by the project's check; or status, pause, resume, clear",
};
export const NAME = "untilgreen";
const ESCAPE = /^\x1b(\[27(;1(:1)?)?u)?$/;
const START_SECONDS = 10;

/** The part of a handler's context that both hosts have. */
export interface Context {
  cwd: string;
  hasUI: boolean;
  model?: { provider: string; id: string; cost?: { input: number; output: number } };
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined; getEntries(): readonly object[] };
  isIdle(): boolean;
  abort(): void;
  ui: {
    notify(text: string, level?: Answer["level"]): void;
    setStatus(key: string, text: string | undefined): void;
    select(title: string, choices: string[], options?: { timeout?: number }): Promise<string | undefined>;
    input(title: string, placeholder?: string, options?: { timeout?: number }): Promise<string | undefined>;
    onTerminalInput(handler: (data: string) => undefined): () => void;
  };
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

interface Message {
  role: string;
  content?: unknown;
}

function textOf({ content }: Message): string {
  return Array.isArray(content) ? content.map((block) => block.text ?? "").join("") : String(content ?? "");
}

export class Gate {
  private task = "";
  private readonly engine: Engine;
  private readonly folding = new Folding();
  private ctx!: Context;
  private loadFault?: unknown;
  private freshMessage?: string;
  private deciding = 0;
  private waitingPrompts = 0;
  private handedOver?: Answer;
  private turnIsOpen = false;
  private turnWasJudged = false; // another extension may still send the agent back to work
  private marked = false;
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

  // A host only logs what an extension throws, and goes on. So all that it calls goes through here.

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
    if (!hearsCommands && !hearsPrompts && !process.stdin.isTTY) exit.asked = true; // for all that we can tell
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
    if (!this.engine.running) process.on("SIGTERM", this.onTerminate); // or the host waits for the check to end
    const { model, sessionManager } = ctx;
    const host = {
      version: this.host.version ?? "",
      conversation: sessionManager.getSessionId(),
      file: sessionManager.getSessionFile(),
      cwd: ctx.cwd,
      interactive: ctx.hasUI,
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
      const { ui, hasUI } = this.ctx;
      if (answer.notice) hasUI ? ui.notify(answer.notice, answer.level) : console.error(answer.notice);
      if (answer.status !== undefined) ui.setStatus(NAME, answer.status || undefined);
      if (answer.abort) this.ctx.abort();
      if (answer.ask) {
        const patience = { timeout: (answer.seconds ?? 0) * 1000 };
        const chosen = answer.choices?.length ? ui.select(answer.ask, answer.choices, patience) : ui.input(answer.ask, "", patience);
        void chosen.catch(() => undefined).then((choice) => this.engine.tell({ type: "answer", choice }));
      }
    } catch {
      if (answer.notice) console.error(answer.notice); // there is no conversation yet, or it has been replaced
    }
  }

  private setTask(task: string): void {
    const began = task && !this.task;
    this.task = task;
    if (!began) return;
    exit.asked = true;
    exit.verdict = undefined;
    process.env.LOOP_GATE = "1"; // for subagents in processes of their own
    if (!this.marked) this.api.appendEntry(NAME); // so that a resumed conversation asks the engine for its goal
    this.marked = true;
  }

  async opened(ctx: Context): Promise<void> {
    this.ctx = ctx;
    this.freshMessage = undefined;
    this.turnWasJudged = false;
    exit.asked ||= this.armed;
    this.marked = ctx.sessionManager.getEntries().some((entry) => "customType" in entry && entry.customType === NAME);
    this.stopListening();
    if (ctx.hasUI) this.stopListening = ctx.ui.onTerminalInput((data) => void (ESCAPE.test(data) && this.cancel()));
    if (this.marked || this.engine.running) await this.ask(ctx, { type: "open" });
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
  send({ message }: Answer): void {
    if (!message) return;
    const error = `No API key or model: ${this.host.name} did not start the turn`;
    const giveUp = async () => (this.ctx.isIdle() && !this.deciding ? this.settled(this.ctx, { error }) : wait());
    const wait = () => void (this.startTimer = setTimeout(() => this.inBackground(giveUp), START_SECONDS * 1000));
    wait();
    this.api.sendUserMessage(this.asShown(message), this.ctx.isIdle() ? undefined : { deliverAs: "followUp" });
  }

  /** A message of ours as it goes into the conversation. `visible` gives the model the whole of it. */
  asShown(message: string): string {
    return this.ctx.hasUI ? this.folding.fold(message) : message;
  }

  async prompt(text: string, ctx: Context): Promise<{ customType: string; content: string; display: boolean } | undefined> {
    if (this.turnWasJudged && !this.task) return; // in omp, another extension's answer to the stop
    if (this.loadFault && asksForGate(text)) exit.asked = true; // a command that could not be registered
    if (!this.mayGate && !(this.loadFault && exit.asked)) return;
    this.waitingPrompts++;
    const answer = await this.ask(ctx, { type: "prompt", text });
    this.waitingPrompts--;
    if (this.handedOver?.fresh) this.freshMessage = text;
    answer.context ||= this.handedOver?.message;
    this.handedOver = undefined;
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

  async tool(name: string, input: unknown, ctx: Context): Promise<{ block: true; reason: string } | undefined> {
    if (!this.task && (this.marked || !process.env.LOOP_GATE)) return;
    const { refusal } = await this.decision({ type: "tool", name, input, cwd: ctx.cwd });
    return refusal ? { block: true, reason: refusal } : undefined;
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

  /** What the model sees: nothing from before a reset, and the task even after the host has compacted. */
  visible<M extends Message>(stored: M[], asMessage: (text: string) => M): { messages: M[] } | undefined {
    const messages = stored.map((message) => {
      const whole = ["user", "custom"].includes(message.role) && this.folding.unfold(textOf(message));
      return whole ? asMessage(whole) : message;
    });
    const cut = this.freshMessage ? messages.findLastIndex((m) => textOf(m).trim() === this.freshMessage?.trim()) : -1;
    if (cut > 0) return { messages: messages.filter((message, at) => at >= cut || message.role === "system") };
    const summary = this.task ? messages.findIndex((message) => message.role === "compactionSummary") : -1;
    if (summary >= 0) return { messages: messages.toSpliced(summary + 1, 0, asMessage(this.task)) };
    return messages.some((message, at) => message !== stored[at]) ? { messages } : undefined;
  }
}
