# shellcheck shell=bash
# Writes image archives in the format of `docker save`, without Docker.

# pack_image ROOTFS ARCHIVE CONFIG TAG...: CONFIG is the JSON of an OCI image's `config` field.
# The same files give the same archive, and all belong to root and are readable by every user.
pack_image() (
  rootfs=$1 archive=$2 config=$3
  shift 3
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
  esac
  parts=$(mktemp -d "$archive.XXXXXX")
  trap 'rm -rf "$parts"' EXIT
  reproducible=(--sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX)

  tar "${reproducible[@]}" -C "$rootfs" -cf "$parts/layer.tar" .
  digest=$(sha256sum <"$parts/layer.tar")
  jq -nc --arg architecture "$architecture" --argjson config "$config" --arg id "sha256:${digest%% *}" \
    '{os: "linux", $architecture, $config, rootfs: {type: "layers", diff_ids: [$id]}}' >"$parts/image.json"
  jq -nc '[{RepoTags: $ARGS.positional, Config: "image.json", Layers: ["layer.tar"]}]' \
    --args "$@" >"$parts/manifest.json"
  tar "${reproducible[@]}" -C "$parts" -cf "$parts/archive" manifest.json image.json layer.tar
  mv "$parts/archive" "$archive"
)

# pack_operator_image BINARY ARCHIVE TAG: the same files and settings as the image of the Dockerfile.
pack_operator_image() (
  require_static "$1"
  rootfs=$(mktemp -d)
  trap 'rm -rf "$rootfs"' EXIT
  # A release from before there was a program of the verbs has none.
  verbs=${1%/*}/agentrun-verbs
  install --strip "$1" "$rootfs/agentrun-bin" &&
    { [[ ! -e $verbs ]] || install --strip "$verbs" "$rootfs/"; } &&
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/ca-certificates.crt" &&
    pack_image "$rootfs" "$2" '{"Entrypoint": ["/agentrun-bin"], "User": "65532:65532"}' "$3"
)

# require_static BINARY: an image without libc can run nothing else.
require_static() {
  local headers
  headers=$(readelf --program-headers "$1")
  [[ $headers != *INTERP* ]] || die "$1 is linked dynamically, so it cannot run in an image without libc"
}
