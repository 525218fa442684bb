//! Finding the jobs that a set of rules leaves with no limit by accident.
//!
//! Narrowing never steps back. So a rule for one user in one project hides the rule for every
//! user from everyone else in that project, and nothing takes its place.

use std::collections::BTreeSet;
use std::fmt;

use super::{Rule, RuleSet, Selector, Trait, narrow};

const GAPS_MAX: usize = 20;

/// Jobs to which no rule applies, although one speaks of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The values that lead into the gap, by trait. `None` is any that no rule there names.
    path: Vec<Option<String>>,
    /// The rule that speaks of the jobs, and one that hides it.
    hidden: Rule,
    hiding: Rule,
}

impl RuleSet {
    /// The first few kinds of job that are left with no limit by accident.
    pub fn gaps(&self) -> Vec<Gap> {
        let (all, mut gaps) = (self.rivals(), Vec::new());
        explore(&all, &all, &mut Vec::new(), &mut gaps);
        gaps
    }
}

/// `covering` are the rules that speak of the jobs on `path`, and `left` those not yet narrowed away.
fn explore(
    covering: &[&Rule],
    left: &[&Rule],
    path: &mut Vec<Option<String>>,
    gaps: &mut Vec<Gap>,
) {
    let Some(&by) = Trait::ALL.get(path.len()) else { return };
    let is_for_everyone =
        |rule: &&Rule| Trait::ALL[path.len()..].iter().all(|&by| rule.covers(by, &[]));
    if left.iter().all(is_for_everyone) || (by == Trait::User && left.iter().any(is_for_everyone)) {
        return;
    }
    let names = covering.iter().filter_map(|rule| match rule.selector(by) {
        Selector::Named(name) => Some(Some(name.as_str())),
        _ => None,
    });
    // `None` sorts first, and a gap for every unnamed value says all that the named ones could.
    for value in names.chain([None]).collect::<BTreeSet<_>>() {
        let values = value.as_slice();
        let covering: Vec<_> =
            covering.iter().copied().filter(|rule| rule.covers(by, values)).collect();
        let (narrowed, known) = (narrow(left, by, values), gaps.len());
        path.push(value.map(Into::into));
        match (narrowed.is_empty(), covering.last(), left.last()) {
            (true, Some(&hidden), Some(&hiding)) if known < GAPS_MAX => {
                gaps.push(Gap {
                    path: path.clone(),
                    hidden: hidden.clone(),
                    hiding: hiding.clone(),
                });
            }
            (false, ..) if known < GAPS_MAX => explore(&covering, &narrowed, path, gaps),
            _ => {}
        }
        path.pop();
        if value.is_none() && narrowed.is_empty() && gaps.len() > known {
            return;
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, hidden, hiding } = self;
        let mut traits = Vec::new();
        let mut missing = hidden.clone();
        let selectors =
            [&mut missing.queue, &mut missing.project, &mut missing.r#type, &mut missing.user];
        for (index, ((by, value), selector)) in
            Trait::ALL.iter().zip(path).zip(selectors).enumerate()
        {
            let is_last = index + 1 == path.len();
            match value {
                Some(value) => traits.push(format!("{} `{value}`", by.name())),
                None if is_last => traits.push(format!("any other {}", by.name())),
                None => {}
            }
            if !is_last {
                selector.clone_from(hiding.selector(*by));
            }
        }
        write!(
            f,
            "jobs with {} have no limit, because the quota {hiding} hides {hidden} from them; \
             add a quota {missing}",
            traits.join(" and ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps(keys: &[&str]) -> Vec<String> {
        let rule = |key: &&str| {
            let fields: Vec<_> = key.split(',').collect();
            let [queue, project, r#type, user] = [0, 1, 2, 3].map(|index| fields[index].into());
            Rule { queue, project, r#type, user, ..Rule::default() }
        };
        let set = RuleSet { name: String::new(), rules: keys.iter().map(rule).collect() };
        set.gaps().iter().map(Gap::to_string).collect()
    }

    #[test]
    fn a_rule_for_one_user_of_a_project_frees_the_others() {
        let expected = "jobs with project `p` and any other user have no limit, because the quota \
                        *,p,*,ann hides *,*,*,/ from them; add a quota *,p,*,/";
        assert_eq!(gaps(&["*,p,*,ann", "*,*,*,/"]), [expected]);
        assert!(gaps(&["*,p,*,ann", "*,*,*,/", "*,p,*,/"]).is_empty());
    }

    #[test]
    fn jobs_that_no_rule_speaks_of_are_free_on_purpose() {
        assert!(gaps(&["long,*,*,/", "*,*,deploy,*", "long,*,deploy,/"]).is_empty());
        assert!(gaps(&["*,*,*,ann"]).is_empty());
    }

    #[test]
    fn a_rule_for_each_queue_hides_those_for_all_queues() {
        assert_eq!(gaps(&["/,*,*,ann", "*,*,*,bob"]).len(), 1);
    }
}
