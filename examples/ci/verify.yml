# A gate on pull requests: the base branch's check must pass, and must not have been fooled.
# It calls no model and needs no secret, so it suits forks too.
# Copy to .github/workflows/, and put the owner and a full commit hash of untilgreen in place of OWNER and main.
name: verify
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      # Install your project's dependencies here.

      - uses: OWNER/untilgreen@main
        with:
          command: audit
          # To accept a changed test, read it and add the label tests-accepted. Only the job that this label starts
          # allows the change, so a later push needs the label removed and added again.
          # Put the place of your tests in place of tests/.
          args: HEAD ${{ github.event.label.name == 'tests-accepted' && '--allow tests/' || '' }}
