# shellcheck shell=bash
# Where the other scripts find each Slurm release.

LAB=${LAB:-/tmp/lab}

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
