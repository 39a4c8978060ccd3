# shellcheck shell=bash
# A node's disk as it is before the first boot.

node_configure() {
  local disk=$STATE/nodes/$1
  mkdir -p "$disk"/{etc/cni,var/lib,var/log,image-queue}

  echo "nameserver $HUB_IP" >"$disk/etc/resolv.conf"
  printf '127.0.0.1 localhost\n%s %s\n' "$(node_ip "$1")" "$1" >"$disk/etc/hosts"

  cat >"$disk/etc/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which root lacks in some sandboxes.
restrict_oom_score_adj = true
sandbox_image = "$PAUSE_IMAGE"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$disk/etc/cni"
TOML

  jq -n --arg subnet "$(node_pod_range "$1")" '{
    cniVersion: "1.0.0",
    name: "pods",
    plugins: [{
      type: "bridge",
      isDefaultGateway: true,
      hairpinMode: true,
      ipam: {type: "host-local", ranges: [[{$subnet}]], dataDir: "/run/pod-addresses"}
    }]
  }' >"$disk/etc/cni/pods.conflist"

  cat >"$disk/etc/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: $STATE/pki/ca.crt
clusterDNS: [$HUB_IP]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
eventBurst: $CLIENT_QPS
eventRecordQPS: $CLIENT_QPS
kubeAPIBurst: $CLIENT_QPS
kubeAPIQPS: $CLIENT_QPS
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
# The disk is the machine's. However full it is, evict no pod and delete no image.
evictionHard:
  memory.available: 100Mi
imageGCHighThresholdPercent: 100
YAML

  cat >"$disk/etc/kube-proxy.yaml" <<YAML
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: $STATE/pki/kube-proxy.kubeconfig
clusterCIDR: $POD_RANGE
mode: iptables
oomScoreAdj: 0
# Zero leaves the machine's settings as they are.
conntrack:
  maxPerCore: 0
  tcpCloseWaitTimeout: 0s
  tcpEstablishedTimeout: 0s
YAML
}
