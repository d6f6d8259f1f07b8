# When a pull request's check is red, let an agent repair it, and push the fix only if it is verified.
# Copy to .github/workflows/, and put the owner and a full commit hash of untilgreen in place of OWNER and main.
name: repair
on: pull_request
permissions: {}
concurrency:
  group: repair-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # This job runs the pull request's code and the agent, so its token cannot write.
  repair:
    if: github.event.pull_request.head.repo.full_name == github.repository # no forks
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    outputs:
      repaired: ${{ steps.fix.outputs.repaired }}
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - name: Install the agent, before any file of the pull request can have a say
        run: npm install -g --ignore-scripts @earendil-works/pi-coding-agent@1.11.0
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Take the check and the settings from the base branch
        id: base
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          # loop.toml can name commands and the model's endpoint, and .pi holds code that runs beside the key.
          # Add any other script that your check calls.
          trusted=(verificar.sh ':(glob)**/loop.toml' .pi .agents ':(glob)**/AGENTS*.md' ':(glob)**/CLAUDE.md')
          git diff --no-renames --binary HEAD "$BASE" -- "${trusted[@]}" >"$RUNNER_TEMP/base.patch"
          git apply --index --allow-empty "$RUNNER_TEMP/base.patch"
          git config user.name untilgreen
          git config user.email untilgreen@example.invalid
          git commit --quiet --allow-empty --message "The base branch's check (never pushed)"
          echo "start=$(git rev-parse HEAD)" >>"$GITHUB_OUTPUT"

      # Install your project's dependencies here.

      - uses: OWNER/untilgreen@main
        id: loop
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          agent: pi
          until: ./verificar.sh
          max: 3
          max-cost: "2.00"
          args: --check before --for 30m --commit
      - name: Save the fix
        id: fix
        if: steps.loop.outputs.outcome == 'verified' && steps.loop.outputs.rounds != '0'
        env:
          START: ${{ steps.base.outputs.start }}
        run: |
          git diff --binary "$START" HEAD >"$RUNNER_TEMP/fix.patch"
          if [ ! -s "$RUNNER_TEMP/fix.patch" ]; then
            echo "The check turned green, but nothing was committed. The report says why." >&2
            exit 1
          fi
          echo "repaired=true" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        if: steps.fix.outputs.repaired == 'true'
        with:
          name: fix
          path: ${{ runner.temp }}/fix.patch

  # This job can write, so it runs nothing of the pull request's: it applies a patch.
  push:
    needs: repair
    if: needs.repair.outputs.repaired == 'true'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: actions/download-artifact@v7
        with:
          name: fix
          path: ${{ runner.temp }}
      # A push with the default token starts no new run by itself, so the new commit has no checks yet.
      # To have them start, give the checkout above the token of a GitHub App.
      - name: Push the fix, unless the branch has moved on
        id: push
        env:
          BRANCH: ${{ github.event.pull_request.head.ref }}
        run: |
          git apply --index "$RUNNER_TEMP/fix.patch"
          git -c user.name=untilgreen -c user.email=untilgreen@example.invalid commit --message "Make the check pass"
          git push origin "HEAD:refs/heads/$BRANCH"
