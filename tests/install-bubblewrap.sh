#!/bin/sh
# install-bubblewrap.sh VENV: on Linux, puts bwrap in VENV/bin, unless there is one there or on PATH.
# It comes from conda-forge or from the system's apt sources, and needs no root. Without it, its tests are skipped.
set -u
bin=$1/bin
[ "$(uname -s)" != Linux ] || [ -x "$bin/bwrap" ] || command -v bwrap >/dev/null && exit 0
echo "Installing bubblewrap in $bin (once)"

from_conda_forge() {
  client=$(command -v micromamba || command -v mamba || command -v conda) &&
    "$client" create -qy -p "$1" --override-channels -c conda-forge bubblewrap >/dev/null &&
    ln -sf "$1/bin/bwrap" "$bin/bwrap"
}

from_apt() {
  command -v apt-get >/dev/null && mkdir -p "$1" && (cd "$1" && apt-get download -qq bubblewrap) &&
    dpkg -x "$1"/bubblewrap_*.deb "$1" && ln -sf "$1/usr/bin/bwrap" "$bin/bwrap"
}

from_conda_forge "$1/bubblewrap" || from_apt "$1/bubblewrap" ||
  echo "bubblewrap could not be had. Install your system's package to run the tests of --sandbox." >&2
