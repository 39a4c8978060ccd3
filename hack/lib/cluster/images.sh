# shellcheck shell=bash
# Images reach a node through a queue on its disk, so one that is away misses none.

images_import_queued() {
  local archive current=$STATE/nodes/$1/importing.tar
  for archive in "$STATE/nodes/$1/image-queue/"*.tar; do
    [[ -e $archive ]] || continue
    # Out of the queue first: a bad archive must not fail every later boot.
    mv "$archive" "$current"
    node_exec "$1" ctr --namespace k8s.io --timeout 120s images import - <"$current" >/dev/null
    rm "$current"
  done
}

# images_deliver NODE ARCHIVE
images_deliver() {
  cp "$2" "$STATE/nodes/$1/image-queue/$(date +%s%N).tar"
  if unit_running "$1" && ! unit_frozen "$1"; then images_import_queued "$1"; fi
}

images_load() {
  tar -tf "$1" &>/dev/null || die "$1 is not an image archive"
  for_each_node images_deliver "$1"
}

# Busybox is both the tests' agent image and, asleep, the pods' sandbox.
images_load_base() {
  local rootfs=$STATE/busybox applet
  require_static /bin/busybox
  install -D /bin/busybox "$rootfs/bin/busybox"
  install -d -m 1777 "$rootfs/tmp"
  for applet in $(/bin/busybox --list); do
    [[ -e $rootfs/bin/$applet ]] || ln "$rootfs/bin/busybox" "$rootfs/bin/$applet"
  done
  pack_image "$rootfs" "$STATE/pause.tar" '{"Entrypoint": ["/bin/sleep", "inf"]}' "$PAUSE_IMAGE"
  pack_image "$rootfs" "$STATE/busybox.tar" '{"Env": ["PATH=/bin"], "Cmd": ["sh"]}' \
    agentrun.local/busybox:test busybox:1.37
  images_load "$STATE/pause.tar"
  images_load "$STATE/busybox.tar"
}
