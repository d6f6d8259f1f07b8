name: untilgreen
description: Keep a coding agent working until a script, not the model, says the work is done.
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: One of run, audit, verify, tasks, graph, compare and report.
    default: run
  prompt:
    description: The task. By default, that of loop.toml, or to make the check pass. An audit with a task calls a tester.
  until:
    description: The check, one command a line. All must pass.
  agent:
    description: pi, omp, claude, codex, opencode, builtin or acp:COMMAND. An earlier step installs it.
  model:
    description: The agent's model.
  max:
    description: At most this many rounds.
  max-cost:
    description: A cap on cost, in dollars.
  holdout:
    description: A hidden check, run once after green.
  args:
    description: More arguments for the command, split as a shell would split them. No shell runs them.
  working-directory:
    description: Where to start.
    default: .
  artifact-name:
    description: The name of the report's artefact, unique within the workflow run. Empty uploads nothing.
    default: untilgreen-report
  with-streams:
    description: true adds the agent's raw streams to the report.
    default: "false"
  with-holdout:
    description: true adds a failed hold-out's command and output to the report.
    default: "false"

outputs:
  outcome:
    description: verified, capped, tampered and so on.
    value: ${{ steps.loop.outputs.outcome }}
  rounds:
    description: The number of rounds.
    value: ${{ steps.loop.outputs.rounds }}
  cost:
    description: In dollars. Empty if the agent reports none.
    value: ${{ steps.loop.outputs.cost }}
  exit-code:
    description: That of the command. The step fails unless it is 0.
    value: ${{ steps.loop.outputs.exit-code }}
  report:
    description: The folder with report.html, report.md, report.json, report.xml and journal.jsonl.
    value: ${{ steps.loop.outputs.report }}

runs:
  using: composite
  steps:
    # Inputs reach the script as variables. None is ever part of a command line that a shell reads.
    - id: loop
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LOOP_INPUT_COMMAND: ${{ inputs.command }}
        LOOP_INPUT_PROMPT: ${{ inputs.prompt }}
        LOOP_INPUT_UNTIL: ${{ inputs.until }}
        LOOP_INPUT_AGENT: ${{ inputs.agent }}
        LOOP_INPUT_MODEL: ${{ inputs.model }}
        LOOP_INPUT_MAX: ${{ inputs.max }}
        LOOP_INPUT_MAX_COST: ${{ inputs.max-cost }}
        LOOP_INPUT_HOLDOUT: ${{ inputs.holdout }}
        LOOP_INPUT_ARGS: ${{ inputs.args }}
        LOOP_INPUT_WITH_STREAMS: ${{ inputs.with-streams }}
        LOOP_INPUT_WITH_HOLDOUT: ${{ inputs.with-holdout }}
      run: |
        export LOOP_VENV="${LOOP_VENV:-$RUNNER_TEMP/untilgreen-venv}"
        "$GITHUB_ACTION_PATH/bin/loop" --version
        exec "$LOOP_VENV/bin/python" -I "$GITHUB_ACTION_PATH/action/step.py"
    - if: always() && inputs.artifact-name != '' && steps.loop.outputs.report != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.loop.outputs.report }}
