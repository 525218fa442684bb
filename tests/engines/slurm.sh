#!/usr/bin/env bash
# Slurm with four nodes. Actions: up, kill and start, the last two for its controller.
set -euo pipefail
guard=$(realpath "$(dirname "$0")/../../deploy/slurm/job_submit.lua")
cd "$ENGINE_FOLDER"

start() {
    slurmctld
    until scontrol ping; do sleep 0.1; done
}

kill() { builtin kill -KILL "$(<slurmctld.pid)"; }

up() {
    # With 127.0.0.1 alone, Slurm resolves no address at all.
    ip addr add 127.0.0.2/8 dev lo
    mungekey -c -k "$PWD/key"
    munged --force --key-file "$PWD/key" --socket "$PWD/munge" --pid-file "$PWD/munge.pid" \
        --log-file "$PWD/munge.log" --seed-file "$PWD/seed"
    mkdir saved spool-n{1..4}
    cat >slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge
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
JobSubmitPlugins=lua
MessageTimeout=3
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
ReturnToService=1
GresTypes=dongle
KillWait=2
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000
NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=8 RealMemory=4000
NodeName=n4 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17004 CPUs=8 RealMemory=4000 Features=fast Gres=dongle:2
PartitionName=main Nodes=ALL MaxTime=INFINITE State=UP
PartitionName=gate Nodes=ALL MaxTime=INFINITE State=DOWN Default=YES
EOF
    cp "$guard" .
    echo "NodeName=n4 Name=dongle Count=2 Flags=CountOnly" >gres.conf
    start
    for node in n{1..4}; do slurmd -N "$node"; done
}

"$1"
