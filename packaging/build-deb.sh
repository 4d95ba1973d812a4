#!/bin/sh
# Usage: build-deb.sh ARCHIVE VERSION PLUGINDIR SLURM_SRC OUTPUT
# Builds the Debian packages for the packaged Slurm whose plugins are in PLUGINDIR.
set -eu

archive=$1 version=$2 plugindir=$3
slurm_src=$(realpath "$4")
output=$(realpath "$5")
work=$output/packages/deb

if ! owner=$(dpkg-query --search "$plugindir/select_cons_tres.so" 2>/dev/null); then
	echo "No package owns the Slurm in $plugindir, so none can depend on it. Use make install." >&2
	exit 1
fi
slurm_package=${owner%%:*}
slurm_version=$(dpkg-query --show --showformat='${Version}' "$slurm_package")
# SchedMD's packages of the daemons are named after their main one; Debian's are not.
case $slurm_package in
slurm-smd) daemon_prefix=slurm-smd- ;;
*) daemon_prefix= ;;
esac

rm -rf "$work"
mkdir -p "$work"
tar --extract --file="$archive" --directory="$work"
cd "$work/tpuslice-$version"
cp -r packaging/debian debian

# The version names Slurm's, so that a rebuild for a newer Slurm is an upgrade.
cat >debian/changelog <<END
tpuslice ($version+slurm$(echo "$slurm_version" | tr ':-' '..')) unstable; urgency=medium

  * Built for $slurm_package $slurm_version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date --rfc-email)
END

env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u CFLAGS -u WERROR \
	SLURM_PREFIX=/usr SLURM_SRC="$slurm_src" \
	SLURM_DEPENDS="$slurm_package (= $slurm_version)" \
	SLURMCTLD_DEPENDS="${daemon_prefix}slurmctld (= $slurm_version)" \
	SLURMD_DEPENDS="${daemon_prefix}slurmd (= $slurm_version)" \
	dpkg-buildpackage --build=binary --no-sign --no-pre-clean

rm -f "$output"/tpuslice*.deb
mv "$work"/*.deb "$output"
rm -rf "$work"
echo "Wrote:"
ls "$output"/tpuslice*.deb
