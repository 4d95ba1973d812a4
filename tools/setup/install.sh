#!/bin/sh
# Installs the missing packages of the named groups in packages.txt.
set -eu

wanted=$(for group in "$@"; do
	sed -n "s/^${group}[[:space:]]//p" "$(dirname "$0")/packages.txt"
done)

if ! command -v apt-get >/dev/null; then
	echo "This is not Debian, so nothing is installed. You need the likes of:" >&2
	echo "$wanted" | xargs >&2
	exit 0
fi

set --
for package in $wanted; do
	status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null || true)
	echo "$status" | grep -qx installed || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

echo "==> Installing with apt-get: $*"
sudo=
if [ "$(id -u)" -ne 0 ]; then
	if ! sudo=$(command -v sudo); then
		echo "That needs root, and there is no sudo. As root, run: apt-get install $*" >&2
		exit 1
	fi
fi
# An unrelated repository may be unreachable; the install says whether that matters.
$sudo apt-get -qq update || true
$sudo env DEBIAN_FRONTEND=noninteractive \
	apt-get -q -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@"
