# Spread the trials of compare.toml over four machines, then merge them into one report.
# Copy to .github/workflows/, and put the owner and a full commit hash of untilgreen in place of OWNER and main.
name: compare
on: workflow_dispatch
permissions:
  contents: read

jobs:
  trials:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: npm install -g --ignore-scripts @earendil-works/pi-coding-agent@1.11.0
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # trials start from the rubric's tag
          persist-credentials: false
      - uses: OWNER/untilgreen@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          command: compare
          max-cost: "5.00" # for each shard
          args: compare.toml --shard ${{ matrix.shard }}/4
          artifact-name: shard-${{ matrix.shard }}

  report:
    needs: trials
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - uses: OWNER/untilgreen@main
        with:
          command: report
          args: shards/**/journal.jsonl
          artifact-name: comparison
