# shellcheck shell=bash
# Commands on the cluster as a whole.

# Nothing in the caller's environment may send a client to another cluster or through a proxy.
cluster_exec() {
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY "${!HELM_KUBE@}" HELM_NAMESPACE
  export KUBECONFIG=$ADMIN_KUBECONFIG KUBECACHEDIR=$STATE/kubectl-cache
  export AGENTRUN_TEST_CLUSTER=$ROOT/hack/cluster AGENTRUN_TEST_HOST=$HUB_IP
  export AGENTRUN_TEST_S3_ENDPOINT=http://$HUB_IP:$S3_PORT
  export AGENTRUN_TEST_S3_ACCESS_KEY=$S3_ACCESS_KEY AGENTRUN_TEST_S3_SECRET_KEY=$S3_SECRET_KEY
  exec nsenter --net="/run/netns/$CLUSTER" -- "$@"
}

admin_kubectl() (cluster_exec kubectl --request-timeout=5s "$@")

# A node takes pods once it is Ready and the controller manager has lifted its taints.
nodes_take_pods() {
  local behind
  behind=$(admin_kubectl get nodes --output json | jq -r --arg all "$(node_names)" '
    ($all | split("\n")) - [
      .items[]
      | select(any(.status.conditions[]; .type == "Ready" and .status == "True"))
      | select(all(.spec.taints[]?; .key | test("^node.kubernetes.io/(not-ready|unreachable)$") | not))
      | .metadata.name
    ] | join(" ")') || return
  [[ -z $behind ]] || die "not yet $behind"
}

node_repair() {
  network_heal "$1"
  node_thaw "$1"
  node_power_on "$1"
}

cluster_repair() {
  local service
  for service in "${SERVICES[@]}"; do locked service_start "$service"; done
  for_each_node node_repair
  await 120 "the nodes to be Ready" nodes_take_pods
}

cluster_up() {
  local index
  [[ $1 == [1-9] ]] || die "a cluster has 1 to 9 nodes, not '$1'"
  "$ROOT/hack/tools" cluster
  mkdir -m 700 "$STATE" 2>/dev/null ||
    die "$STATE exists; run: AGENTRUN_CLUSTER=$AGENTRUN_CLUSTER hack/cluster down"
  umask 022
  mkdir "$STATE"/{locks,logs,nodes,pki}
  units_init
  for index in $(seq "$1"); do node_configure "n$index"; done
  pki_init
  network_init
  images_load_base
  cluster_repair
  await 60 "the default ServiceAccount" admin_kubectl get serviceaccount default
  touch "$STATE/ready"
  say "Cluster $AGENTRUN_CLUSTER is up after $SECONDS s, with nodes $(node_names | xargs)."
}

cluster_down() {
  local service
  [[ -e $STATE ]] || return 0
  [[ -O $STATE ]] || die "$STATE belongs to another user"
  rm -f "$STATE/ready"
  if [[ -s $STATE/cgroups ]]; then
    for_each_node unit_kill
    for service in "${SERVICES[@]}"; do locked unit_kill "$service"; done
    await 30 "the cluster's cgroups to empty" remove_cgroups
  fi
  network_remove
  rm -rf --one-file-system "$STATE"
}

cluster_status() {
  local unit condition
  for unit in "${SERVICES[@]}" $(node_names); do
    condition=running
    unit_running "$unit" || condition=stopped
    ! unit_frozen "$unit" || condition=frozen
    if [[ $unit == n[1-9] ]] && network_is_cut "$unit"; then condition+=", cut"; fi
    printf '%-20s%s\n' "$unit" "$condition"
  done
}

cluster_logs() {
  [[ -d $STATE/logs ]] || die "cluster $AGENTRUN_CLUSTER has no logs"
  find "$STATE/logs" -type f -size +0 -print0 | sort -z | xargs -0r tail --verbose --lines "$1" | cut -c -400
}
