// A question about something long, such as a diff: the text scrolls, and the choices stay in view.
import { type Component, coloured, type Key, type Line, rowsOf, type Theme, type Toolkit } from "./cards.ts";

/** `Question` in hooks/channel.py. */
export interface Question {
  title: string;
  choices: string[];
  seconds: number;
  lines: Line[];
  preselected: number;
  topic: string;
}

export interface Display {
  terminal: { rows: number };
  requestRender(): void;
}

const OTHER_ROWS = 13; // the dialog's frame, the host's footer, and the end of the transcript
const FEWEST_ROWS = 3;

export class Dialog implements Component {
  private selected: number;
  private firstRow = 0;
  private pageSize = FEWEST_ROWS;
  private body?: { width: number; rows: string[] };
  private readonly timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly question: Question,
    private readonly display: Display,
    private readonly toolkit: Toolkit,
    private readonly theme: Theme,
    private readonly done: (choice: string | undefined) => void,
  ) {
    this.selected = question.preselected;
    if (question.seconds) this.timer = setTimeout(() => done(undefined), question.seconds * 1000);
  }

  handleInput(data: string): void {
    const pressed = (...keys: Key[]) => keys.some((key) => this.toolkit.matchesKey(data, key));
    const { choices } = this.question;
    if (pressed("enter")) this.done(choices[this.selected]);
    else if (pressed("escape", "ctrl+c")) this.done(undefined);
    else if (pressed("left")) this.selected = (this.selected + choices.length - 1) % choices.length;
    else if (pressed("right")) this.selected = (this.selected + 1) % choices.length;
    else if (pressed("up")) this.firstRow -= 1;
    else if (pressed("down")) this.firstRow += 1;
    else if (pressed("pageUp")) this.firstRow -= this.pageSize;
    else if (pressed("pageDown", "space")) this.firstRow += this.pageSize;
    this.display.requestRender();
  }

  render(width: number): string[] {
    const { question, toolkit, theme } = this;
    const room = width - 2;
    const title = rowsOf([{ text: question.title, style: "warn" }], room, toolkit, theme);
    if (this.body?.width !== width) this.body = { width, rows: rowsOf(question.lines, room, toolkit, theme) };
    const { rows } = this.body;

    this.pageSize = Math.max(this.display.terminal.rows - OTHER_ROWS - title.length, FEWEST_ROWS);
    this.firstRow = Math.max(Math.min(this.firstRow, rows.length - this.pageSize), 0);
    const page = rows.slice(this.firstRow, this.firstRow + this.pageSize);
    const content = [...title, "", ...page, "", this.choicesRow(), this.keysRow(rows.length)];
    const border = coloured(theme, "warn", "─".repeat(width));
    return [border, ...content.map((row) => toolkit.truncateToWidth(` ${row}`, width)), border];
  }

  private choicesRow(): string {
    const labels = this.question.choices.map((choice, position) =>
      position === this.selected ? this.theme.bold(coloured(this.theme, "heading", `[ ${choice} ]`)) : `  ${choice}  `,
    );
    return labels.join(" ");
  }

  private keysRow(rowCount: number): string {
    const keys = ["←→ choose", "enter confirm", "esc close"];
    if (rowCount > this.pageSize) {
      keys.push(`↑↓ space scroll (${this.firstRow + 1}-${this.firstRow + this.pageSize} of ${rowCount})`);
    }
    return coloured(this.theme, "dim", keys.join(" · "));
  }

  invalidate(): void {
    this.body = undefined;
  }

  dispose(): void {
    clearTimeout(this.timer);
  }
}
