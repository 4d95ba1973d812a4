#!/bin/bash
# How the demo shows what it does. To be sourced.

readonly DEADLINE_SECONDS=180

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
	bold=$'\e[1m' plain=$'\e[0m'
fi

say() {
	printf '\n%s# %s%s\n' "$bold" "$*" "$plain"
}

show() {
	printf '$ %s\n' "$*"
	"$@"
}

show_refused() {
	if show "$@"; then
		echo "That should have been refused." >&2
		return 1
	fi
}

# Leaves the id of the new job in $job.
submit() {
	local reply

	reply=$(show sbatch "$@")
	echo "$reply"
	# shellcheck disable=SC2034
	job=${reply##* }
}

# prints TEXT COMMAND...: succeeds if that is the command's whole output.
prints() {
	local output

	output=$("${@:2}") && [[ $output == "$1" ]]
}

# await WHAT COMMAND...: repeats the command until it succeeds.
await() {
	local deadline=$((SECONDS + DEADLINE_SECONDS))

	until "${@:2}"; do
		if ((SECONDS > deadline)); then
			echo "Timed out waiting for $1." >&2
			return 1
		fi
		sleep 0.2
	done
}
