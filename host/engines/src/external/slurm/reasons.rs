//! What Slurm's reasons for not starting a job mean for slotwise.

use slotwise_core::Hindrance;
use slotwise_formats::text::excerpt;

/// Begins the words for a job that can never start as it is.
pub(super) const REFUSED: &str = "is refused by Slurm";

/// Why Slurm does not start a job that it was given.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setback {
    pub(super) cause: Cause,
    /// In Slurm's words.
    pub(super) reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// It cannot start until it is changed, or Slurm's rules are.
    Never(Measure),
    /// It must wait for other jobs to end.
    Limit(Measure),
    /// Its nodes are not as free as they seemed.
    Nodes,
    /// It was held, or given a date or a dependency, just as it was placed.
    Withdrawn,
    /// It may yet start.
    Unclear,
}

/// What a limit counts, which tells what other jobs of the same user it would stop too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    Jobs,
    Cpus,
    Nodes,
    Time,
    Gres,
    Licences,
    /// Something that grows with a job.
    Size,
    /// Nothing is known but that it stops a job with just these terms.
    Terms,
}

impl Setback {
    pub(super) fn of(reason: &str) -> Self {
        Self { cause: Cause::of(reason), reason: excerpt(reason, 300) }
    }

    /// The limit that `sbatch` complains of, if a later try may pass it.
    pub(super) fn of_complaint(complaint: &str) -> Option<Self> {
        let mut setbacks = complaint.split([' ', ';']).map(Self::of);
        setbacks.find(|it| matches!(it.cause, Cause::Limit(_)) && it.reason.contains("Limit"))
    }

    pub(super) fn hindrance(&self) -> Hindrance {
        let (reason, is_lasting) = (&self.reason, matches!(self.cause, Cause::Never(_)));
        let why = if is_lasting {
            format!("{REFUSED} ({reason}); change the job, or ask an admin")
        } else {
            format!("is held back by Slurm ({reason})")
        };
        Hindrance { why: why.into(), is_lasting }
    }
}

impl Cause {
    /// A reason is one word, a word with details, or a sentence.
    fn of(reason: &str) -> Self {
        match reason.split([',', ' ']).next().unwrap_or_default() {
            "Resources" | "ReqNodeNotAvail" | "Nodes" | "NodeDown" | "PartitionDown"
            | "PartitionInactive" => Self::Nodes,
            "JobHeldUser"
            | "JobHeldAdmin"
            | "Dependency"
            | "DependencyNeverSatisfied"
            | "BeginTime"
            | "JobArrayTaskLimit" => Self::Withdrawn,
            "BadConstraints" | "Constraints" | "PartitionConfig" | "PartitionNodeLimit"
            | "PartitionTimeLimit" | "MaxMemPerLimit" | "InvalidAccount" | "InvalidQOS"
            | "AccountNotAllowed" | "QOSNotAllowed" => Self::Never(Measure::Terms),
            _ if reason.contains("permitted") => Self::Never(Measure::Terms),
            "Licenses" => Self::Limit(Measure::Licences),
            "Reservation" | "AccountingPolicy" => Self::Limit(Measure::Terms),
            word if word.starts_with("QOS")
                || word.starts_with("Assoc")
                || word.ends_with("PerAccount")
                || word.ends_with("PerUser") =>
            {
                Self::of_limit(word)
            }
            _ => Self::Unclear,
        }
    }

    /// Slurm has some 150 of these, and their names are made of the same few parts.
    fn of_limit(name: &str) -> Self {
        let has = |part| name.contains(part);
        if has("PerJob") || has("PerNode") || name.starts_with("QOSMin") {
            return Self::Never(if has("Wall") { Measure::Time } else { Measure::Terms });
        }
        let parts = [
            ("Min", Measure::Size),
            ("Job", Measure::Jobs),
            ("Cpu", Measure::Cpus),
            ("Node", Measure::Nodes),
            ("GRES", Measure::Gres),
            ("License", Measure::Licences),
        ];
        Self::Limit(parts.into_iter().find(|(part, _)| has(part)).map_or(Measure::Size, |it| it.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_are_told_apart_by_what_would_end_them() {
        for (reason, cause) in [
            ("QOSMaxWallDurationPerJobLimit", Cause::Never(Measure::Time)),
            ("AssocMaxGRESPerNode", Cause::Never(Measure::Terms)),
            ("QOSMinCpuNotSatisfied", Cause::Never(Measure::Terms)),
            ("Job's account not permitted to use this partition", Cause::Never(Measure::Terms)),
            ("QOSMaxJobsPerUserLimit", Cause::Limit(Measure::Jobs)),
            ("QOSMaxNodePerUserLimit", Cause::Limit(Measure::Nodes)),
            ("MaxGRESPerAccount", Cause::Limit(Measure::Gres)),
            ("AssocGrpNodeRunMinutes", Cause::Limit(Measure::Size)),
            ("ReqNodeNotAvail, May be reserved for other job", Cause::Nodes),
            ("Nodes required for job are DOWN, DRAINED or reserved", Cause::Nodes),
            ("JobHeldUser", Cause::Withdrawn),
            ("Priority", Cause::Unclear),
        ] {
            assert_eq!(Cause::of(reason), cause, "{reason}");
        }
        let complaint = "sbatch: error: QOSMaxSubmitJobPerUserLimit; sbatch: error: Job violates";
        assert_eq!(Setback::of_complaint(complaint).unwrap().cause, Cause::Limit(Measure::Jobs));
        assert_eq!(Setback::of_complaint("sbatch: error: Invalid QOS specification"), None);
    }
}
