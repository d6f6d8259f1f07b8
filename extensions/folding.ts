// A TUI shows the end of a check's output, and the model reads all of it. Only pi could fold it by itself.
const LINES_SHOWN = 6;
const CHECK_OUTPUT = /^(`{3,})text\n([\s\S]*?)\n\1$/m;

export class Folding {
  private readonly wholeMessages = new Map<string, string>();

  fold(message: string): string {
    const folded = message.replace(CHECK_OUTPUT, (block, fence: string, output: string) => {
      const [heading, ...lines] = output.split("\n").filter((line) => line.trim());
      const left = lines.length - LINES_SHOWN;
      if (left < 2) return block;
      return [`${fence}text`, heading, `[${left} lines folded]`, ...lines.slice(left), fence].join("\n");
    });
    if (folded !== message) this.wholeMessages.set(folded.trim(), message);
    return folded;
  }

  /** The message that this text was folded from, if it was. */
  unfold(text: string): string | undefined {
    return this.wholeMessages.get(text.trim());
  }
}
