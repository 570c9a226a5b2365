# shellcheck shell=bash
# Where the other scripts find each Slurm release.

LAB=${LAB:-/tmp/lab}

# The tests run on whichever release each of these Debian suites carries.
SUITES=(bookworm trixie forky)

# release_in SUITE: the Slurm release of this machine or of a chroot under $LAB that is of that suite.
release_in() {
  local root
  for root in "" "$LAB"/root-??.??; do
    if [ -x "$root/usr/sbin/slurmctld" ] && grep -qsx "VERSION_CODENAME=$1" "$root/etc/os-release"; then
      if [ -n "$root" ]; then echo "${root##*-}"; else SLURM_CONF=/dev/null /usr/sbin/slurmctld -V | major; fi
      return
    fi
  done
  return 1
}

major() {
  grep -oE '[0-9]{2}\.[0-9]{2}' | sed -n 1p
}

# The suites' releases that gresgate builds for. Each other one gets a warning.
tested_releases() {
  local suite release
  for suite in "${SUITES[@]}"; do
    release=$(release_in "$suite") || { echo "Debian $suite is not in $LAB; run: scripts/setup lab" >&2; return 1; }
    if grep -q "^ *(\"$release\", Hooks" "$(dirname "${BASH_SOURCE[0]}")/../build.rs"; then
      echo "$release"
    else
      echo "*** NOT TESTED: Debian $suite now carries Slurm $release, which gresgate does not support. ***" >&2
    fi
  done
}

# root_of RELEASE: its chroot under $LAB, or / for the Slurm that is installed.
root_of() {
  if [ "$1" = host ] || slurmctld_says "$1"; then
    echo /
  elif [ -x "$LAB/root-$1/usr/sbin/slurmctld" ]; then
    echo "$LAB/root-$1"
  else
    echo "Slurm $1 is not in $LAB; run: scripts/setup lab" >&2
    return 1
  fi
}

slurmctld_says() {
  [[ $(PATH=$PATH:/usr/sbin SLURM_CONF=/dev/null slurmctld -V 2>/dev/null) == *" $1."* ]]
}
