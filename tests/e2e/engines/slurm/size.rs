//! Resources that are counted in bytes, or have awkward names.

use super::{GATED, PLACE, Site, sbatch, serve, slurm_says};
use crate::daemon::shell;

#[test]
#[ignore = "needs Slurm"]
fn resources_of_any_size_and_name_are_shared_out() {
    let site = Site {
        settings: &format!("{}\nGresTypes=bandwidth,lustre,node,slot,core", GATED.settings),
        nodes: "NodeName=n1 Port=17001 CPUs=8 RealMemory=4000 Gres=bandwidth:4G,lustre:fs:no_consume:4G\n\
            NodeName=n2 Port=17002 CPUs=8 RealMemory=4000 Gres=node:1,slot:1,core:3",
        gres: "NodeName=n1 Name=bandwidth Count=4G Flags=CountOnly\n\
            NodeName=n1 Name=lustre Type=fs Count=4G Flags=CountOnly\n\
            NodeName=n2 Name=node Count=1 Flags=CountOnly\n\
            NodeName=n2 Name=slot Count=1 Flags=CountOnly\n\
            NodeName=n2 Name=core Count=3 Flags=CountOnly",
        ..GATED
    };
    site.boot();
    let daemon = serve(PLACE);
    let nodes = daemon.json(&["nodes"]);
    assert_eq!(nodes[0]["total"]["bandwidth"], 4_u64 << 30);
    assert_eq!(nodes[1]["total"]["core"], 8);
    assert_eq!(nodes[1]["total"]["gres/core"], 3);

    let until_go = "until [ -e go ]; do sleep 0.1; done";
    let halves = ["--gres bandwidth:2G", "--gres bandwidth:2048m"]
        .map(|flags| sbatch(&daemon, flags, until_go));
    let all = sbatch(&daemon, "--gres bandwidth:4G", "true");
    let odd = sbatch(&daemon, "--gres node:1,slot:1,core:2", "true");
    for half in &halves {
        slurm_says(half, "%T %N", "RUNNING n1");
    }
    slurm_says(&odd, "%T %N", "COMPLETED n2");
    slurm_says(&all, "%T %P", "PENDING gate");
    daemon.write("go", "");
    slurm_says(&all, "%T %N", "COMPLETED n1");

    let own = daemon.submit(&["-l", "`gres/node`=1"], &shell("echo $SLURM_JOB_NODELIST"));
    daemon.ok(&["wait", &own]);
    assert_eq!(daemon.ok(&["logs", &own]), "n2");
}
