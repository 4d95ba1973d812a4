#!/bin/sh
# Usage: debian13.sh ARCHIVE RELEASED_ARCHIVE
# Tries the source archive on a new Debian 13 (Slurm 24.11), in a chroot that is deleted afterwards:
# set-up, build, smoke tests and the upgrade from the release; then packages, installed with apt,
# that run a job. Needs root.
set -eu

archive=$(realpath "$1")
released=$(realpath "$2")

debian_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | head -n 1
}

[ -n "$(debian_mirror)" ] || apt-get -qq update || true
mirror=$(debian_mirror)
if [ -z "$mirror" ]; then
	echo "This machine's apt settings name no Debian mirror." >&2
	exit 1
fi

# unshare, not chroot: slurmstepd writes to /proc/self, and mmdebstrap's /proc is read-only.
# shellcheck disable=SC2016
env -u MAKEFLAGS -u MAKELEVEL -u CC -u BUILD -u SLURM_PREFIX -u SLURM_SRC \
	mmdebstrap --mode=root --variant=apt --include=make --format=null \
	--dpkgopt=force-unsafe-io \
	--customize-hook='cp /etc/hosts "$1/etc/hosts"' \
	--customize-hook="tar --extract --file='$archive' --directory=\"\$1/root\"" \
	--customize-hook="cd \"\$1\"/root/tpuslice-* && mkdir build && cp '$released' build/" \
	--customize-hook='unshare --root="$1" --pid --fork --mount-proc sh -ec "
		cd /root/tpuslice-*
		make smoke test-upgrade test-backfill-plan deb
		apt-get -q install -y ./build/*.deb
		make test-installed"' \
	trixie /dev/null "$mirror"
