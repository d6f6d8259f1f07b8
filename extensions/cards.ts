// Draws the cards of hooks/cards.py, with the host's own theme and text functions.

export type Tone = "" | "good" | "bad" | "warn";

export interface Line {
  text: string;
  style: keyof typeof COLOURS;
}

export interface Card {
  title: string;
  tone: Tone;
  lines: Line[];
  shown: number; // how many of the lines are visible while the card is folded
}

/** The part of its terminal library that both hosts have. */
export interface Toolkit {
  truncateToWidth(text: string, width: number): string;
  wrapTextWithAnsi(text: string, width: number): string[];
  matchesKey(data: string, key: Key): boolean;
}

export type Key = "up" | "down" | "left" | "right" | "space" | "pageUp" | "pageDown" | "enter" | "escape" | "ctrl+c";

export interface Theme {
  fg(colour: (typeof COLOURS)[keyof typeof COLOURS], text: string): string;
  bold(text: string): string;
}

export interface Component {
  render(width: number): string[];
  invalidate(): void;
}

const COLOURS = {
  "": "text",
  good: "success",
  bad: "error",
  warn: "warning",
  dim: "dim",
  heading: "accent",
  added: "toolDiffAdded",
  removed: "toolDiffRemoved",
} as const;
const MARKS = { "": "•", good: "✓", bad: "✗", warn: "!" };
const INDENT = "   ";

export function coloured(theme: Theme, style: Line["style"], text: string): string {
  return theme.fg(COLOURS[style], text);
}

/** Lay lines out in rows. Nothing is cut off, because the end of a line may be what matters. */
export function rowsOf(lines: Line[], width: number, toolkit: Toolkit, theme: Theme): string[] {
  return lines.flatMap(({ text, style }) => {
    const rows = toolkit.wrapTextWithAnsi(text, Math.max(width, 1));
    return rows.map((row) => coloured(theme, style, row));
  });
}

export class CardView implements Component {
  private drawn?: { width: number; rows: string[] };

  constructor(
    private readonly card: Card,
    private readonly expanded: boolean,
    private readonly toolkit: Toolkit,
    private readonly theme: Theme,
    private readonly expandKey = "ctrl+o",
  ) {}

  render(width: number): string[] {
    if (this.drawn?.width !== width) this.drawn = { width, rows: this.rows(width) };
    return this.drawn.rows;
  }

  invalidate(): void {
    this.drawn = undefined;
  }

  private rows(width: number): string[] {
    const { card, toolkit, theme } = this;
    const room = width - INDENT.length - 1;
    const visible = this.expanded ? card.lines : card.lines.slice(0, card.shown);
    const hidden = card.lines.length - visible.length;
    const isOneLine = hidden > 0 && visible.length === 0;

    const title: Line = { text: card.title, style: card.tone };
    const [first, ...others] = isOneLine ? [this.titleWithHint(room)] : rowsOf([title], room, toolkit, theme);
    others.push(...rowsOf(visible, room, toolkit, theme));
    if (hidden > 0 && !isOneLine) others.push(coloured(theme, "dim", `${hidden} more (${this.expandKey})`));
    const mark = coloured(theme, card.tone, MARKS[card.tone]);
    const rows = [` ${mark} ${first}`, ...others.map((row) => INDENT + row)];
    return rows.map((row) => toolkit.truncateToWidth(row, width)); // a host stops at a row that is too wide
  }

  private titleWithHint(width: number): string {
    const hint = ` (${this.expandKey})`;
    const title = this.toolkit.truncateToWidth(this.card.title, Math.max(width - hint.length, 1));
    return coloured(this.theme, this.card.tone, title) + coloured(this.theme, "dim", hint);
  }
}
