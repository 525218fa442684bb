#!/usr/bin/env bash
# Slurm, and the users alice, bob, carol and dan. `up` writes a slurm.conf with no nodes or partitions, for a test to complete.
# `boot` then starts all that it names. `kill` and `start` are for the controller.
set -euo pipefail
guard=$(realpath "$(dirname "$0")/../../deploy/slurm/job_submit.lua")
cd "$ENGINE_FOLDER"

soon() {
    for _ in {1..600}; do "$@" &>/dev/null && return || sleep 0.1; done
    "$@"
}

start() {
    slurmctld
    soon scontrol ping
}

kill() { builtin kill -KILL "$(<slurmctld.pid)"; }

add_users() {
    local id=61000 user
    cp /etc/passwd /etc/group .
    for user in alice bob carol dan; do
        echo "$user:x:$((++id)):$id::$PWD:/bin/sh" >>passwd
        echo "$user:x:$id:" >>group
    done
    mount --bind passwd /etc/passwd
    mount --bind group /etc/group
}

up() {
    # With 127.0.0.1 alone, Slurm resolves no address at all.
    ip addr add 127.0.0.2/8 dev lo
    add_users
    mkdir saved /run/munge
    mungekey -c -k "$PWD/key"
    munged --force --key-file "$PWD/key" --log-file "$PWD/munge.log" --seed-file "$PWD/seed"
    cat >slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$PWD/saved
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdPidFile=$PWD/%n.pid
SlurmdLogFile=$PWD/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
# A scheduling pass gets half of this, in whole seconds. Given one, a tick of the clock can end it at its first job.
MessageTimeout=4
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=1
KillWait=2
EOF
    [[ $(slurmctld -V) == *' 22.'* ]] || echo CgroupPlugin=disabled >cgroup.conf
    cp "$guard" .
}

start_accounting() {
    local own=(--no-defaults --datadir="$PWD/database" --user=root --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0)
    # A server that starts removes the temporary tables that it finds, and other tests have servers too.
    own+=(--tmpdir="$PWD")
    mkdir /run/mysqld
    mariadb-install-db "${own[@]}" --force --skip-test-db &>database.out
    mariadbd "${own[@]}" --bind-address=127.0.0.1 --skip-grant-tables &>>database.out &
    soon mariadb --no-defaults --execute 'select 1'
    install --mode=600 /dev/stdin slurmdbd.conf <<EOF
DbdHost=localhost
SlurmUser=root
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
LogFile=$PWD/slurmdbd.log
PidFile=$PWD/slurmdbd.pid
EOF
    slurmdbd
    soon sacctmgr --immediate add cluster test
    sacctmgr --immediate add account lab
    sacctmgr --immediate add user alice,bob account=lab
}

has_heard_from_all() { [[ $(sinfo --noheader --all --Node --format=%T) != *unknown* ]]; }

boot() {
    if grep --quiet accounting_storage/slurmdbd slurm.conf; then start_accounting; fi
    start
    for node in $(sinfo --noheader --all --Node --format=%N | sort --unique); do
        mkdir "spool-$node"
        slurmd -N "$node"
    done
    soon has_heard_from_all
}

"$1" &>>actions.log
