#!/bin/sh
# Installs the pinned agents and their runtimes beside this file, unless they are there already.
set -eu
cd "$(dirname "$0")"
cmp -s package-lock.json node_modules/.installed && exit 0
command -v npm >/dev/null || { echo "npm is needed to install the agents that the tests drive." >&2; exit 1; }
echo "Installing the pinned agents in $PWD (once)"
# Only four packages need their install scripts; others would download models.
# The lock has omp's binary only for Linux on x86-64, which `npm ci` refuses. `npm install` keeps to the lock, but
# may pass over an optional package that is not in it, so this platform's is named.
natives=$(node -p 'const name = "@oh-my-pi/pi-natives", { packages } = require("./package-lock.json");
  [name, process.platform, process.arch].join("-") + "@" + packages["node_modules/" + name].version')
npm install --no-save --ignore-scripts --no-audit --no-fund --loglevel=error "$natives"
npm rebuild --loglevel=error node bun @anthropic-ai/claude-code opencode-ai
cp package-lock.json node_modules/.installed
