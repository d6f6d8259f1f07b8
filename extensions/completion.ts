// Completes our commands' subcommands, options and values. hooks/completion.py knows the words.
// A command's own `getArgumentCompletions` would not do: with no menu open, Tab asks pi only for file names.

export interface Suggestion {
  word: string;
  help: string;
}

/** `isAskedFor` tells a press of Tab from ordinary typing. */
export type Suggest = (line: string, isAskedFor: boolean) => Promise<Suggestion[]>;

type Lookup = (lines: string[], row: number, column: number, options?: { force?: boolean }) => Promise<unknown>;

/** Wrap the host's provider of completions. It keeps every line for which we have nothing to offer. */
export function withOurCommands<Provider extends object>(provider: Provider, commands: string[], suggest: Suggest): Provider {
  const ourCommand = new RegExp(`^\\s*/(?:${commands.join("|")}) (.*)$`);

  async function menu(typed: string, isAskedFor: boolean): Promise<object | undefined> {
    const line = ourCommand.exec(typed)?.[1];
    const suggestions = line === undefined ? [] : await suggest(line, isAskedFor);
    if (!suggestions.length) return;
    const items = suggestions.map(({ word, help }) => ({ value: `${word} `, label: word, description: help }));
    return { items, prefix: typed.split(/\s/).at(-1) };
  }

  function oursFirst(theirs: Lookup): Lookup {
    return async (lines, row, column, options) => {
      const typed = row === 0 ? lines[0].slice(0, column) : "";
      return (await menu(typed, Boolean(options?.force))) ?? theirs(lines, row, column, options);
    };
  }

  // A proxy, because the provider has optional methods that differ between the hosts and their releases.
  return new Proxy(provider, {
    get(_, name) {
      const member = Reflect.get(provider, name);
      if (typeof member !== "function") return member;
      const method = member.bind(provider);
      if (name === "getSuggestions") return oursFirst(method);
      if (name !== "shouldTriggerFileCompletion") return method;
      // Without this, Tab in pi does nothing right after a command's name.
      return (lines: string[], row: number, column: number) => ourCommand.test(lines[row]) || method(lines, row, column);
    },
  });
}
