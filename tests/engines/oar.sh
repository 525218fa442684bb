#!/usr/bin/env bash
# OAR with hosts node1 to node4, of 2 CPUs with 2 cores each, and the user `worker`.
# Actions: up; kill and start for its database.
set -euo pipefail
cd "$ENGINE_FOLDER"

postgres() { runuser -u postgres -- "$(echo /usr/lib/postgresql/*/bin)/$1" -D "$PWD/pg" "${@:2}"; }
start() { postgres pg_ctl -w -l "$PWD/pg/log" -o "-c listen_addresses=127.0.0.1 -c fsync=off" start; }
kill() { postgres pg_ctl -w -m immediate stop; }

# OAR's commands have these paths built in.
private() {
    for path; do
        copy=$PWD/private$path
        mkdir -p "$(dirname "$copy")"
        cp -a "$path" "$copy"
        mount --bind "$copy" "$path"
    done
}

up() {
    private /etc/oar /usr/lib/oar/schedulers /var/lib/oar /etc/passwd /etc/hosts
    echo "worker:*:4242:100::$PWD/home:/bin/bash" >>/etc/passwd
    echo "127.0.0.1 $(hostname)" node{1..4} >>/etc/hosts
    install -d -o worker home
    install -d -o postgres pg /run/postgresql
    install -o oar -m 644 /dev/null oar.log
    mkdir /run/sshd
    sed -Ei '/^(JOB_RESOURCE_MANAGER_|CPUSET_PATH|DB_BASE_PASSWD|LOG_FILE|FINAUD_FREQUENCY)/d' /etc/oar/oar.conf
    cat >>/etc/oar/oar.conf <<EOF
DB_BASE_PASSWD="oar"
DB_BASE_PASSWD_RO="oar_ro"
LOG_FILE="$PWD/oar.log"
FINAUD_FREQUENCY="0"
SCHEDULER_MIN_TIME_BETWEEN_2_CALLS="1"
EOF
    postgres initdb -A trust
    start
    oar-database --create --db-is-local -y
    psql -h 127.0.0.1 -U oar oar -c "
        ALTER TABLE resources ADD cpu integer, ADD core integer, ADD mem integer;
        INSERT INTO resources (network_address, cpu, core, mem, state, state_num)
        SELECT 'node' || n / 4 + 1, n / 2 + 1, n + 1, 32 * (n / 8 + 1), 'Alive', 1 FROM generate_series(0, 15) n"
    /usr/sbin/sshd -f /etc/oar/sshd_config -o ListenAddress=127.0.0.1
    Almighty &>almighty.log &
    until ss -Hltn sport = 6666 | grep -q .; do sleep 0.1; done
}

"$1"
