# shellcheck shell=sh disable=SC2154
# What follows is the same for every site. It changes nothing unless every file is as setup saw it.
set -eu
cd "$(dirname "$0")"
mark=' # until tpuslice is switched'

fail() {
	echo "$0: $*" >&2
	exit 1
}

is_running() {
	systemctl is-active --quiet "$1" 2>/dev/null
}

is_same() {
	[ -f "$1" ] && [ "$(sed "/$mark\$/d; s/\(spank_tpu\.so\) leaving/\1/" "$2")" = "$(cat "$1")" ]
}

# each_file gives a function the name here, where the file belongs, and "inert" or "live".
verify() {
	if [ -e "$2" ]; then
		is_same "$1" "$2" || is_same "before/$1" "$2"
	else
		[ "$3" = inert ] || [ ! -e "before/$1" ]
	fi || fail "$2 is not as setup saw it; copy the controller's here, or run setup again"
}

# In one step, since running jobs read these files.
replace() {
	target=$(readlink -m "$2")
	(umask 022 && mkdir -p "${target%/*}")
	new=$(mktemp "$target.XXXXXX")
	if [ -e "$target" ]; then cp -p "$target" "$new"; else chmod --reference="$1" "$new"; fi
	grep '' "$1" >"$new" || [ ! -s "$1" ]
	if [ "$2" = "$slurm_conf" ] && [ -n "$meanwhile" ]; then
		echo "$meanwhile" | sed "s/\$/$mark/" >>"$new"
	fi
	mv "$new" "$target"
}

replace_if_due() {
	[ "$3" != "$due" ] || replace "$1" "$2"
}

# So that srun asks slurmctld nothing between making a step and launching it.
quieten_spank() {
	if grep -qs 'spank_tpu\.so' "before/$1" && ! is_same "$1" "$2"; then
		sed --in-place --follow-symlinks '/ leaving/!s/spank_tpu\.so/& leaving/' "$2"
	fi
}

require() {
	[ -e "$1" ] || fail "$1 is missing; install $2 on this machine first"
}

verify_all() {
	each_file verify
	[ -n "$scripts" ] || return 0
	require "$tpuslice" tpuslice
	! is_running slurmd || require "$scripts/prolog-node" tpuslice-node
	! is_running slurmctld || require "$scripts/prolog-controller" tpuslice-controller
}

replace_all() {
	due=inert
	each_file replace_if_due
	[ -z "$scripts" ] || "$tpuslice" check --offline --config "${slurm_conf%/*}/tpuslice.conf" >/dev/null
	due=live
	each_file replace_if_due
}

adapt_the_watcher() {
	if [ -e tpuslice-watch.conf ] && [ -f "$(systemctl show --value --property=FragmentPath tpuslice-watch 2>/dev/null)" ]; then
		install -D -m 644 tpuslice-watch.conf /etc/systemd/system/tpuslice-watch.service.d/setup.conf
		systemctl daemon-reload
	fi
}

# A partition that drains still starts what it has queued.
close_partitions() {
	echo "$states" | while read -r partition state; do
		case $state in
		up) scontrol update PartitionName="$partition" State=DOWN ;;
		drain) scontrol update PartitionName="$partition" State=INACTIVE ;;
		esac
	done
}

# All of them, the open ones last, since Slurm forgets a state that was set by hand.
restore_partitions() {
	trap '' HUP INT TERM
	echo "$states" | sort --key=2 | while read -r partition state; do
		set -- scontrol update PartitionName="$partition" State="$state"
		"$@" || echo "$0: if partition $partition still exists, run: $*" >&2
	done
}

# Slurm can lose the launch of a job that starts while slurmctld reconfigures or stops.
pause_starts() {
	states=$(sinfo --all --noheader --format='%R %a')
	trap restore_partitions EXIT
	trap 'exit 1' HUP INT TERM
	close_partitions
	for _ in $(seq 60); do
		starting=$(squeue --all --noheader --states=CF --format=%i)
		sleep 1
		[ -n "$starting" ] || break
	done
}

stop_controller() {
	if is_running slurmctld; then
		pause_starts
		echo "$states" >partitions.txt
	fi
	trap - EXIT
	systemctl stop slurmctld
}

start_controller() {
	systemctl start slurmctld
	[ -e partitions.txt ] || return 0
	sinfo >/dev/null || fail "slurmctld does not answer; read its log, then run this again"
	states=$(cat partitions.txt)
	restore_partitions
	rm partitions.txt
}

export SLURM_CONF="$slurm_conf"
case ${1-} in
'')
	verify_all
	[ -z "$needs_idle" ] || {
		jobs=$(squeue --all --noheader --states=R,CF,CG,S,ST --format=%i)
		[ -z "$jobs" ] || fail "jobs still run; squeue lists them"
	}
	replace_all
	adapt_the_watcher
	if [ -n "$slurmd_action" ] && is_running slurmd; then systemctl "$slurmd_action" slurmd; fi
	if is_running slurmrestd; then systemctl restart slurmrestd; fi
	;;
prepare)
	verify_all
	replace before/"${slurm_conf##*/}" "$slurm_conf"
	[ -n "$scripts" ] || each_file quieten_spank
	;;
finish)
	each_file verify
	is_same "${slurm_conf##*/}" "$slurm_conf" || fail "run it without an argument first"
	meanwhile=
	replace "${slurm_conf##*/}" "$slurm_conf"
	;;
switch)
	pause_starts
	scontrol reconfigure
	;;
stop) stop_controller ;;
start) start_controller ;;
restart)
	pause_starts
	systemctl restart slurmctld
	;;
no-slices)
	jobs=$(squeue --all --noheader --Format=JobID:20,admin_comment:4096)
	jobs=$(echo "$jobs" | awk '/"tpuslice":/ { printf " %s", $1 }')
	[ -z "$jobs" ] || fail "these TPU jobs must end first:$jobs"
	;;
*) fail "see steps.txt for the arguments" ;;
esac
