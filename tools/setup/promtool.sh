#!/bin/sh
# Usage: promtool.sh TARGET
# Unpacks promtool from Debian's package. Installing that would start a Prometheus server.
set -eu

target=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Debian 13 gives it a package of its own.
package=prometheus
if apt-cache show promtool 2>/dev/null | grep -q '^Filename:'; then
	package=promtool
fi
echo "==> Unpacking promtool from Debian's $package package"
[ "$(id -u)" != 0 ] || chown _apt "$scratch" # root downloads as that user
(cd "$scratch" && apt-get -qq download "$package")
dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -x -C "$scratch" ./usr/bin/promtool
install -D "$scratch/usr/bin/promtool" "$target"
