#!/usr/bin/env bash
# A control plane with no nodes. Actions: up, control_jobs, and kill and start for its API server.
set -euo pipefail
manifest=$(realpath "$(dirname "$0")/../../deploy/kubernetes/rbac.yaml")
cd "$ENGINE_FOLDER"

start() {
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
        --token-auth-file tokens.csv --authorization-mode RBAC \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer https://localhost --service-cluster-ip-range 10.0.0.0/24 \
        --disable-admission-plugins ServiceAccount,TaintNodesByCondition &>>apiserver.log &
    echo $! >apiserver.pid
    for _ in {1..600}; do
        kubectl get --raw /readyz &>/dev/null && return
        sleep 0.2
    done
    return 1
}

kill() { builtin kill -KILL "$(<apiserver.pid)"; }

# Starts the controller for Jobs, and none of those that would take the missing kubelets for dead.
control_jobs() {
    [[ ! -e controllers.log ]] || return 0
    kube-controller-manager --kubeconfig admin.conf --secure-port 0 --leader-elect=false \
        --controllers job-controller &>controllers.log &
}

kubeconfig() {
    cat <<EOF
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $PWD/certs/apiserver.crt}}]
users: [{name: test, user: {token: $1}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
EOF
}

up() {
    openssl genrsa -out accounts.key 2048
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens.csv
    kubeconfig "$token" >admin.conf
    etcd --data-dir etcd --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 &>etcd.log &
    start
    # slotwise gets the rights of the manifest, and no others.
    kubectl apply -f "$manifest"
    kubeconfig "$(kubectl create token slotwise --namespace slotwise --duration 6h)" >slotwise.conf
}

"$1"
