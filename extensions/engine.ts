// The Python engine as a child process, spoken to in JSON lines. hooks/channel.py is the other end.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Card, Tone } from "./cards.ts";
import type { Suggestion } from "./completion.ts";
import type { Question } from "./dialog.ts";

export interface Answer {
  id?: number | null;
  task?: string; // empty while no run is going on
  message?: string; // the next round
  lead?: string; // the start of that message, which is all that the user needs to see of it
  fresh?: boolean; // the model must see nothing older than that message
  context?: string; // to put beside the user's prompt
  refusal?: string; // of a tool call
  refused?: boolean; // the gate could not be armed
  abort?: boolean;
  exit?: number;
  status?: string;
  tone?: Tone; // of the status
  notice?: string;
  level?: "info" | "warning" | "error";
  card?: Card;
  ask?: Question;
  at_rest?: Answer; // to show once the agent has come to rest
  suggestions?: Suggestion[];
}

function checkoutLauncher(): string {
  return join(dirname(realpathSync(fileURLToPath(import.meta.url))), "..", "bin", "loop");
}

/** A checkout's launcher is given to the shell, because a sync or an archive may drop its run bit. */
export function launching(launcher = checkoutLauncher()): string[] {
  return launcher === checkoutLauncher() ? ["/bin/sh", launcher] : [launcher];
}

export class Engine {
  private child?: ChildProcessWithoutNullStreams;
  private readonly waiting = new Map<number, (answer: Answer) => void>();
  private lastId = 0;

  constructor(
    private readonly argv: () => string[],
    private readonly onAnswer: (answer: Answer) => void,
  ) {}

  get running(): boolean {
    return this.child !== undefined;
  }

  /** Never rejects: if the engine dies, the answer says so and carries a failing exit code. */
  request(message: object): Promise<Answer> {
    const id = ++this.lastId;
    this.child ??= this.start();
    this.tell({ ...message, id });
    return new Promise((resolve) => this.waiting.set(id, resolve));
  }

  tell(message: object): void {
    this.child?.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** The end of its input makes it end its check and record the pause. */
  async close(): Promise<void> {
    const child = this.child;
    if (!child) return;
    child.stdin.end();
    await new Promise((resolve) => child.once("close", resolve));
  }

  private start(): ChildProcessWithoutNullStreams {
    const [program, ...args] = this.argv();
    // Detached, so that it outlives a Ctrl-C just long enough to clear up.
    const child = spawn(program, args, { detached: true });
    let unread = "";
    let errors = "";
    child.stdout.setEncoding("utf8").on("data", (data: string) => {
      const lines = (unread + data).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("{")) this.deliver(JSON.parse(line));
    });
    child.stderr.setEncoding("utf8").on("data", (data: string) => (errors = (errors + data).slice(-600)));
    child.stdin.on("error", () => {}); // its exit is what gets reported
    const ended = (cause: string, expected: boolean) => {
      if (this.child !== child) return;
      this.child = undefined;
      const notice = `loop: the engine stopped (${cause}), so this work is NOT checked. ${errors.trim()}`;
      const failure: Answer = expected ? { task: "" } : { task: "", exit: 70, refused: true };
      this.onAnswer(expected ? failure : { ...failure, notice, level: "error", status: "loop failed" });
      for (const resolve of this.waiting.values()) resolve(failure);
      this.waiting.clear();
    };
    child.on("error", (error) => ended(error.message, false));
    child.on("close", (code, signal) => ended(signal ?? `exit ${code}`, code === 0));
    return child;
  }

  private deliver(answer: Answer): void {
    this.onAnswer(answer);
    if (typeof answer.id !== "number") return;
    this.waiting.get(answer.id)?.(answer);
    this.waiting.delete(answer.id);
  }
}
