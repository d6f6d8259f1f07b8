#!/bin/sh
# This repository's verifier: installs what the tests need, then lints, type-checks and tests. Exits 0 or 1.
cd "$(dirname "$0")" || exit 1
venv=${LOOP_VENV:-$PWD/.venv}
bin/loop --version && "$venv/bin/python" bin/bootstrap.py "$venv" dev && tests/real_agents/install.sh || exit 1
tests/install-actionlint.sh "$venv" || exit 1
tests/install-bubblewrap.sh "$venv"
PATH=$venv/bin:$PWD/tests/real_agents/node_modules/.bin:$PATH

status=0
step() {
  echo "== $*"
  "$@" || status=1
}
step ruff check .
step ruff format --check .
step mypy
step shellcheck bin/loop .ci/run ./*.sh tests/*.sh tests/real_agents/install.sh examples/*/*.sh
step actionlint .github/workflows/*.yml examples/ci/repair.yml examples/ci/verify.yml examples/ci/compare.yml
step tsc -p extensions
# Many tests wait for other processes, so more workers than cores pays.
step pytest -q -rs -n 4 --dist worksteal "$@"
exit $status
