//! Other versions than the one that runs, played by a `squeue` that alters what the real one says.

use super::{GATED, sbatch, serve_with_squeue, sh};
use crate::daemon::Daemon;
use crate::support::eventually;

/// A daemon for which all that `squeue` prints goes through `sed` with this script.
fn misinformed(script: &str) -> Daemon {
    // The list of parsers is printed as an error.
    let merge = r#"[ "$1" != --json=list ] || exec 2>&1"#;
    serve_with_squeue(&format!("{{ {merge}; $real \"$@\"; }} | sed '{script}'"))
}

#[test]
#[ignore = "needs Slurm"]
fn every_parser_gives_the_same_holdings_and_exit_status() {
    GATED.boot();
    sh("sbatch -p main -w n4 -c 3 --mem=700 --gres=dongle:1 --wrap 'sleep 600'");
    for hidden in ["/^data_parser.*4[12]$/d", "/^data_parser.*42$/d", ""] {
        let daemon = misinformed(hidden);
        let held = serde_json::json!({"core": 3, "dongle": 1, "memory_mib": 700});
        eventually("the load shows", || daemon.json(&["nodes"])[3]["foreign"] == held);
        sbatch(&daemon, "-J \"$(printf 'a|b\\n9|\\377')\"", "exit 3");
        daemon.reaches("failed");
        assert_eq!(daemon.json(&["explain", "1"])["exit_code"], 3);
    }
}

#[test]
#[ignore = "needs Slurm"]
fn an_unknown_version_and_a_missing_key_are_named() {
    GATED.boot();
    sh("sbatch --hold --wrap true");
    for (script, complaint) in [
        ("/^slurm/s/ .*/ 23.02.7/; /^data_parser/d", "it is version 23.02.7"),
        ("s/\"time_limit\"/\"limit\"/", "missing field `time_limit`"),
    ] {
        let daemon = misinformed(script);
        daemon.status_when(complaint, |status| status["warnings"].to_string().contains(complaint));
        daemon.has_health(503);
    }
}
