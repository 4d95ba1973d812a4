#!/bin/sh
# Usage: slurm-source.sh DIR
# Gets the source of the Slurm that is installed from Debian's packages into DIR, and configures it
# as Debian does. A select plugin needs slurmctld's own headers, which no package ships.
# apt works on lists of its own here: this needs no root and leaves the machine's apt alone.
set -eu

target=$(realpath -m "$1")
work=$target.work
source=$(dpkg-query --show --showformat='${source:Package}=${source:Version}' libslurm-dev)

private_apt() {
	apt-get -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources" \
		-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" \
		-o APT::Sandbox::User="$(id -un)" "$@"
}

# The machine's own repositories, mirrors and keys, asked for sources instead of binaries.
copy_repositories() {
	list='' parts=''
	eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
	for file in "$list" "$parts"*.list "$parts"*.sources; do
		[ -r "$file" ] || continue
		sed -e '/^deb-src[[:space:]]/d' -e 's/^deb[[:space:]]/deb-src /' \
			-e 's/^Types:.*/Types: deb-src/' "$file" >"$work/sources/${file##*/}"
	done
}

give_up() {
	tail -n 15 "$work/log" >&2
	echo "$1; the whole log is $work/log." >&2
	exit 1
}

rm -rf "$work"
mkdir -p "$work/sources" "$work/lists/partial" "$work/cache" "$work/source"
cd "$work/source"

echo "==> Getting the source of $source"
copy_repositories
# A repository that has no sources, or is unreachable, matters only if Slurm came from it.
private_apt update >"$work/log" 2>&1 || true
private_apt source "$source" >>"$work/log" 2>&1 ||
	give_up "Cannot get $source. Upgrade Slurm's packages, or set SLURM_SRC to its configured source"

echo "==> Configuring it"
cd ./*/
{
	./configure --no-create --disable-debug --enable-multiple-slurmd &&
		./config.status config.h slurm/slurm_version.h
} >>"$work/log" 2>&1 || give_up "Cannot configure $source"

rm -rf "$target"
mv "$PWD" "$target"
cd /
rm -rf "$work"
