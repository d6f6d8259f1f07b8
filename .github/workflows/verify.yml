name: verify
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  verify:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: "3.10" }
          - { system: ubuntu-latest, python: "3.15" }
          - { system: macos-latest, python: "3.13" }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - name: Allow bubblewrap, and require its tests
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          echo LOOP_TEST_SANDBOX=required >> "$GITHUB_ENV"
      - run: ./verificar.sh

  # The action itself, with a shell command for an agent.
  action:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        id: loop
        with:
          until: test -f made-by-the-agent
          args: --agent-cmd "touch made-by-the-agent"
      - env:
          ENDING: ${{ steps.loop.outputs.outcome }} ${{ steps.loop.outputs.rounds }}
        run: test "$ENDING" = "verified 1"
