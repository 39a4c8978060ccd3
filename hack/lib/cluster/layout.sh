# shellcheck shell=bash disable=SC2034 # The other files of the harness use these names.
# The cluster's names, addresses and folders.

export AGENTRUN_CLUSTER=${AGENTRUN_CLUSTER:-dev}
[[ $AGENTRUN_CLUSTER =~ ^[a-z0-9][a-z0-9-]{0,31}$ ]] ||
  die "AGENTRUN_CLUSTER takes up to 32 lower-case letters, digits and dashes, not '$AGENTRUN_CLUSTER'"

# CLUSTER also names the network namespace of the hub, where the services and the tests run.
readonly CLUSTER=agentrun-$AGENTRUN_CLUSTER
readonly STATE=/var/tmp/$CLUSTER
readonly ADMIN_KUBECONFIG=$STATE/pki/admin.kubeconfig

readonly HUB_IP=10.88.0.1 API_PORT=6443 S3_PORT=9000
readonly POD_RANGE=10.89.0.0/16 SERVICE_RANGE=10.96.0.0/16 API_SERVICE_IP=10.96.0.1
readonly SERVICES=(etcd s3 apiserver controller-manager scheduler dns)
readonly PAUSE_IMAGE=agentrun.local/pause:test

# The placeholders of examples/store.yaml, so that it applies unchanged.
readonly S3_ACCESS_KEY=example-access-key S3_SECRET_KEY=example-secret-key

# The defaults, 20 to 50 requests a second, throttle a burst of pods.
readonly CLIENT_QPS=500

node_ip() { echo "10.88.0.$((100 + ${1#n}))"; }
node_pod_range() { echo "10.89.${1#n}.0/24"; }
node_names() { ls "$STATE/nodes"; }

require_cluster() {
  ((EUID == 0)) || die "the test cluster needs root"
  [[ -O $STATE && -e $STATE/ready ]] || die "cluster $AGENTRUN_CLUSTER is not up; run: hack/cluster up"
}

require_node() {
  require_cluster
  [[ $1 == n[1-9] && -d $STATE/nodes/$1 ]] || die "no node '$1'; there are: $(node_names | xargs)"
}

require_service() {
  local service
  require_cluster
  for service in "${SERVICES[@]}"; do [[ $1 != "$service" ]] || return 0; done
  die "no service '$1'; there are: ${SERVICES[*]}"
}
