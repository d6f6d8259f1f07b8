# For .gitlab-ci.yml: a gate on merge requests, and a repair that a person starts and that leaves a patch.
# Put the owner and a full commit hash of untilgreen in place of OWNER and main.
# Set ANTHROPIC_API_KEY as a masked variable whose environment scope is `repair`.
variables:
  GIT_DEPTH: "0"
  UNTILGREEN: git+https://github.com/OWNER/untilgreen@main

.untilgreen:
  image: node:22-bookworm
  before_script:
    - apt-get update -qq && apt-get install -y -qq python3-venv
    # Away from the checkout, so that no file of the merge request has a say in what is installed.
    - (cd /opt && python3 -m venv untilgreen && untilgreen/bin/pip install -q "$UNTILGREEN")
    - ln -s /opt/untilgreen/bin/loop /usr/local/bin/loop
    - git fetch -q origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - BASE=$(git rev-parse FETCH_HEAD)

verify:
  extends: .untilgreen
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - |
      # This pipeline has the source branch alone, which lacks the target's newer tests and its present check.
      git -c user.name=untilgreen -c user.email=untilgreen@example.invalid merge --quiet --no-edit "$BASE" || {
        echo "This merge request does not merge with its target. Merge the target into it, resolve the conflicts and push."
        exit 1
      }
    # Install your project's dependencies here.
    - |
      # To accept a changed test, read it, add the label that a failed job names, and run the pipeline again.
      # The label names one commit, so a later push needs another. Put the place of your tests in place of tests/.
      label="tests-accepted-$CI_COMMIT_SHA"
      case ",$CI_MERGE_REQUEST_LABELS," in
        *",$label,"*) set -- --allow tests/ ;;
        *) set -- ;;
      esac
      loop audit HEAD --base "$BASE" "$@" || {
        status=$?
        [ "$status" != 3 ] || echo "To accept changed tests, add the label $label and run the pipeline again."
        exit "$status"
      }
  after_script:
    - loop report --output report.html
    - loop report --output report.xml
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: report.xml

repair:
  extends: .untilgreen
  environment:
    name: repair
    action: prepare
  timeout: 45m
  rules:
    # No forks
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: manual
      allow_failure: true
  script:
    - (cd /opt && npm install -g --ignore-scripts @earendil-works/pi-coding-agent@1.11.0)
    - |
      # The check and the settings come from the target branch. Add any other script that your check calls.
      git diff --no-renames --binary HEAD "$BASE" -- verificar.sh ':(glob)**/loop.toml' .pi .agents \
        ':(glob)**/AGENTS*.md' ':(glob)**/CLAUDE.md' | git apply --index --allow-empty
      git config user.name untilgreen
      git config user.email untilgreen@example.invalid
      git commit --quiet --allow-empty --message "The target branch's check (never pushed)"
      START=$(git rev-parse HEAD)
    # Install your project's dependencies here.
    - loop --agent pi --until ./verificar.sh --check before --max 3 --max-cost 2.00 --for 30m --hide-keys --commit
    - git diff --binary "$START" HEAD >fix.patch # reached only after exit 0
  after_script:
    - loop report --output report.html
    - loop report --output report.xml
  artifacts:
    when: always
    paths: [report.html, fix.patch]
    reports:
      junit: report.xml
