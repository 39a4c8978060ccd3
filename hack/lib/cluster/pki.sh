# shellcheck shell=bash
# The cluster's certificate authority, and the identities that it signs.

new_key() { openssl ecparam -genkey -name prime256v1 -noout -out "$STATE/pki/$1.key"; }

# new_certificate NAME SUBJECT [OPENSSL_OPTION...]
new_certificate() {
  new_key "$1"
  openssl req -x509 -days 365 -key "$STATE/pki/$1.key" -out "$STATE/pki/$1.crt" -subj "$2" "${@:3}"
}

# new_leaf NAME SUBJECT [OPENSSL_OPTION...]
new_leaf() {
  new_certificate "$@" -CA "$STATE/pki/ca.crt" -CAkey "$STATE/pki/ca.key" \
    -addext basicConstraints=critical,CA:FALSE
}

# new_client NAME SUBJECT: writes pki/NAME.kubeconfig.
new_client() {
  new_leaf "$1" "$2" -addext extendedKeyUsage=clientAuth
  cat >"$STATE/pki/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
clusters:
  - name: $CLUSTER
    cluster:
      server: https://$HUB_IP:$API_PORT
      certificate-authority: $STATE/pki/ca.crt
users:
  - name: $1
    user:
      client-certificate: $STATE/pki/$1.crt
      client-key: $STATE/pki/$1.key
contexts:
  - name: $CLUSTER
    context: {cluster: $CLUSTER, user: $1}
current-context: $CLUSTER
YAML
}

pki_init() {
  local node
  new_certificate ca "/CN=$CLUSTER"
  new_leaf apiserver /CN=kube-apiserver -addext extendedKeyUsage=serverAuth \
    -addext "subjectAltName=IP:$HUB_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc"
  new_key service-accounts
  new_client admin /O=system:masters/CN=admin
  new_client kube-proxy /CN=system:kube-proxy
  for node in $(node_names); do new_client "$node" "/O=system:nodes/CN=system:node:$node"; done
}
