//! Finding jobs that wait for each other in a ring.

use foldhash::HashSet;

use crate::{Dependency, JobId};

/// Something that is walked once, however many jobs share it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// A list of dependencies, by its address.
    List(*const Dependency),
    Span(JobId, JobId),
}

enum Node<'a> {
    Job(JobId, &'a [Dependency]),
    Span(&'a Dependency),
}

impl<'a> Node<'a> {
    fn key(&self) -> Key {
        match self {
            Self::Job(_, list) => Key::List(list.as_ptr()),
            Self::Span(span) => Key::Span(span.on, span.through),
        }
    }

    fn job(&self) -> Option<JobId> {
        if let Self::Job(job, _) = self { Some(*job) } else { None }
    }

    fn child(&self, index: usize, after: impl Fn(JobId) -> &'a [Dependency]) -> Option<Self> {
        match self {
            Self::Job(_, list) => list.get(index).map(Self::Span),
            Self::Span(span) => {
                let job = JobId(span.on.0.checked_add(index as u64)?);
                (job <= span.through).then(|| Self::Job(job, after(job)))
            }
        }
    }
}

/// A ring that can be reached from `roots`, if there is one.
pub(crate) fn find_loop<'a>(
    roots: impl Iterator<Item = JobId>,
    after: impl Fn(JobId) -> &'a [Dependency],
) -> Option<Vec<JobId>> {
    let (mut entered, mut cleared) = (HashSet::default(), HashSet::default());
    let mut path: Vec<(Node<'a>, usize)> = Vec::new();
    for root in roots {
        let mut next = Some(Node::Job(root, after(root)));
        loop {
            let is_unseen =
                |node: &Node| !matches!(node, Node::Job(_, [])) && !cleared.contains(&node.key());
            if let Some(node) = next.filter(is_unseen) {
                if !entered.insert(node.key()) {
                    let ring = path.iter().skip_while(|(other, _)| other.key() != node.key());
                    let others = ring.skip(1).filter_map(|(other, _)| other.job());
                    return Some(node.job().into_iter().chain(others).collect());
                }
                path.push((node, 0));
            }
            let Some((node, index)) = path.last_mut() else { break };
            next = node.child(*index, &after);
            *index += 1;
            if next.is_none() {
                cleared.insert(node.key());
                path.pop();
            }
        }
    }
    None
}
