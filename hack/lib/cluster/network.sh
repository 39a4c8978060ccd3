# shellcheck shell=bash
# The hub's network. Nodes reach each other only through the hub's router, which has no route out,
# so one firewall chain for each node can cut it off from anything.

in_hub() { nsenter --net="/run/netns/$CLUSTER" "$@"; }

network_init() {
  local node
  ip netns add "$CLUSTER"
  in_hub sysctl -qw net.ipv4.ip_forward=1 \
    net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.default.send_redirects=0
  in_hub ip -batch - <<IP
link set lo up
link add switch address 02:00:00:00:00:ff type bridge
address add $HUB_IP/24 dev switch
link set switch up
IP
  in_hub nft -f - <<NFT
add table ip cuts
add chain ip cuts arriving { type filter hook prerouting priority 0; }
add chain ip cuts leaving { type filter hook postrouting priority 0; }
NFT
  for node in $(node_names); do
    in_hub ip route add "$(node_pod_range "$node")" via "$(node_ip "$node")"
    in_hub nft -f - <<NFT
add chain ip cuts $node
add rule ip cuts arriving jump $node
add rule ip cuts leaving jump $node
NFT
  done
}

# network_plug NODE: connects the caller's new network namespace to the hub. The hardware address
# is the same at every boot, so the hub's neighbour table stays true.
network_plug() {
  ip -batch - <<IP
link set lo up
link add eth0 address 02:00:00:00:00:0${1#n} type veth peer name $1 netns $CLUSTER
address add $(node_ip "$1")/32 dev eth0
link set eth0 up
route add $HUB_IP dev eth0
route add default via $HUB_IP
IP
  sysctl -qw net.ipv4.ip_forward=1
  in_hub ip link set "$1" master switch up
}

network_unplug() {
  if in_hub ip link show "$1" &>/dev/null; then in_hub ip link delete "$1"; fi
}

# network_cut NODE api|s3|all
network_cut() {
  local addresses port
  addresses="{ $(node_ip "$1"), $(node_pod_range "$1") }"
  case $2 in
    api) port=$API_PORT ;;
    s3) port=$S3_PORT ;;
    all) port= ;;
    *) die "a node is cut from api, s3 or all, not '$2'" ;;
  esac
  in_hub nft -f - <<NFT
add rule ip cuts $1 ip saddr $addresses ${port:+ip daddr $HUB_IP tcp dport $port} drop
add rule ip cuts $1 ip daddr $addresses ${port:+ip saddr $HUB_IP tcp sport $port} drop
NFT
}

network_heal() { in_hub nft flush chain ip cuts "$1"; }
network_is_cut() { [[ $(in_hub nft list chain ip cuts "$1") == *drop* ]]; }

network_remove() { [[ ! -e /run/netns/$CLUSTER ]] || ip netns delete "$CLUSTER"; }
