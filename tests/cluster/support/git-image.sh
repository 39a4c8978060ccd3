# shellcheck shell=bash
# Writes FOLDER/image.tar for git_image.rs. It runs in the root of the checkout.
#
# Usage: bash git-image.sh FOLDER TAG UID
set -euo pipefail
source hack/lib/archive.sh

rootfs=$1/rootfs
git=$(command -v git)
install -D "$git" "$rootfs/bin/git"
ldd "$git" | grep -o '/[^ ]*' | while read -r library; do install -D "$library" "$rootfs$library"; done
install /bin/busybox "$rootfs/bin/busybox"
for applet in $(/bin/busybox --list); do
  [[ -e $rootfs/bin/$applet ]] || ln "$rootfs/bin/busybox" "$rootfs/bin/$applet"
done
install -d -m 1777 "$rootfs/tmp"
pack_image "$rootfs" "$1/image.tar" "{\"Env\": [\"PATH=/bin\", \"HOME=/tmp\"], \"User\": \"$3:$3\"}" "$2"
