#!/bin/bash
# sanitize-controller.sh BUILD SANITIZED_LIBRARY SLURMCTLD COMMAND...
# Runs the command on a copy of the build whose slurmctld loads that library, and fails on any
# report of ASan or UBSan. Leaks are not looked for: Slurm leaves its own at exit.
set -euo pipefail
build=$1 library=$2 slurmctld=$3
shift 3

copy=$(realpath "$build")/sanitize/prefix
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
rm -rf "$copy"
mkdir -p "$copy"
cp -a "$build"/{bin,lib,libexec,share,tests} "$copy"
cp "$library" "$copy/lib/slurm"
cat >"$copy/bin/slurmctld" <<END
#!/bin/sh
export LD_PRELOAD=$(${CC:-cc} -print-file-name=libasan.so)
export ASAN_OPTIONS=detect_leaks=0:log_path=$reports/asan UBSAN_OPTIONS=log_path=$reports/ubsan
[ "\$1" != -D ] || touch $reports/.started
exec $slurmctld "\$@"
END
chmod +x "$copy/bin/slurmctld"

status=0
"$@" || status=$?
if [ ! -e "$reports/.started" ]; then
	echo "No test started the sanitized slurmctld." >&2
	exit 1
fi
if compgen -G "$reports/*san.*" >/dev/null; then
	cat "$reports"/*san.* >&2
	exit 1
fi
exit $status
