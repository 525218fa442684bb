//! The slot set against a naive model: a list of holds, and a tree that is searched unit by unit.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Search, SlotSet};
use crate::demands::Demands;
use crate::matching::Gauge;
use crate::{
    Cluster, Comparison, Count, FOREVER, Filter, Group, Request, Shape, Span, Term, Time, UnitSet,
    Value, Window,
};

type Units = BTreeSet<u32>;

struct Block {
    level: String,
    units: Units,
    children: Vec<Block>,
}

impl Block {
    fn grow(shapes: &[Shape], next: &mut u32) -> Vec<Block> {
        let mut blocks = Vec::new();
        for shape in
            shapes.iter().flat_map(|shape| std::iter::repeat_n(shape, shape.count as usize))
        {
            let first = *next;
            let children = Self::grow(&shape.inside, next);
            *next += u32::from(children.is_empty());
            blocks.push(Block {
                level: shape.level.clone(),
                units: (first..*next).collect(),
                children,
            });
        }
        blocks
    }

    fn below(&self, level: &str) -> Vec<&Block> {
        self.children
            .iter()
            .flat_map(|child| if child.level == level { vec![child] } else { child.below(level) })
            .collect()
    }
}

struct Model {
    root: Block,
    /// The units of the first group, which is the one that filters pass.
    fast: Units,
    holds: Vec<(UnitSet, Window)>,
}

impl Model {
    fn free(&self, window: Window) -> Units {
        let held: Units = self
            .holds
            .iter()
            .filter(|(_, held)| held.overlaps(window))
            .flat_map(|(units, _)| units.iter())
            .collect();
        &self.root.units - &held
    }

    fn first_fit(&self, terms: &[Term], scope: &Block, free: &Units) -> Option<Units> {
        let mut taken = Units::new();
        for term in terms {
            let eligible = if term.filter.is_some() { &self.fast } else { &self.root.units };
            let (usable, blocks) = (&(free - &taken) & eligible, scope.below(&term.level));
            let fit = |block: &&Block| match term.inside.is_empty() {
                true => block.units.is_subset(&usable).then(|| block.units.clone()),
                false => self.first_fit(&term.inside, block, &(&usable & &block.units)),
            };
            let fits: Vec<Units> = blocks.iter().filter_map(fit).collect();
            let wanted = match term.count {
                Count::Exactly(count) => count as usize,
                Count::All => blocks.iter().filter(|block| block.units.is_subset(eligible)).count(),
                Count::Best => fits.len(),
                Count::BestHalf => fits.len() / 2,
            };
            taken.extend(fits.get(..wanted).filter(|fits| !fits.is_empty())?.iter().flatten());
        }
        Some(taken)
    }

    fn earliest(
        &self,
        request: &Request,
        length: Time,
        from: Time,
        edges: &BTreeSet<Time>,
    ) -> Option<(Time, Units)> {
        let mut starts = [from].into_iter().chain(edges.range(from + 1..FOREVER).copied());
        starts.find_map(|start| {
            Some((
                start,
                self.first_fit(
                    request.parts(),
                    &self.root,
                    &self.free(Window::lasting(start, length)),
                )?,
            ))
        })
    }
}

#[derive(Clone, Debug)]
enum Step {
    Book { request: prop::sample::Index, length: Time, from: Time },
    Release(prop::sample::Index),
}

fn shape(level: &str, count: u32, inside: Vec<Shape>) -> Shape {
    Shape { level: level.into(), count, inside }
}

fn group_shapes() -> impl Strategy<Value = Vec<Shape>> {
    let node = prop_oneof![
        (1..5u32).prop_map(|cores| vec![shape("core", cores, vec![])]),
        (1..4u32, 1..3u32).prop_map(|(cores, gpus)| vec![
            shape("socket", 2, vec![shape("core", cores, vec![])]),
            shape("gpu", gpus, vec![])
        ]),
        (2..4u32, 60..70u32).prop_map(|(cores, memory)| vec![
            shape("core", cores, vec![]),
            shape("memory", memory, vec![])
        ]),
    ];
    prop_oneof![
        6 => (1..3u32, 1..4u32, node).prop_map(|(switches, nodes, inside)| vec![shape("switch", switches, vec![shape("node", nodes, inside)])]),
        1 => (60..70u32).prop_map(|nodes| vec![shape("node", nodes, vec![shape("core", 1, vec![])])]),
        1 => (1..5u32).prop_map(|licences| vec![shape("licence", licences, vec![])]),
    ]
}

fn term() -> impl Strategy<Value = Term> {
    let whole = |level: &'static str, most: u32| {
        (1..=most).prop_map(move |count| Term::whole(level, count))
    };
    let around = |level: &'static str, most: u32, inside: BoxedStrategy<Term>| {
        (whole(level, most), prop::collection::vec(inside, 1..3))
            .prop_map(|(term, inside)| Term { inside, ..term })
    };
    let inner = prop_oneof![4 => whole("core", 3), 1 => whole("gpu", 1), 1 => whole("socket", 1), 2 => whole("memory", 64),
        1 => around("socket", 2, whole("core", 2).boxed())].boxed();
    let node = prop_oneof![whole("node", 3), around("node", 2, inner.clone()), inner].boxed();
    let open = (
        prop::sample::select(vec!["node", "core"]),
        prop::sample::select(vec![Count::All, Count::Best, Count::BestHalf]),
    );
    let any = prop_oneof![8 => node.clone(), 2 => around("switch", 2, node), 1 => whole("switch", 1), 2 => whole("core", 12),
        1 => whole("licence", 2), 1 => open.prop_map(|(level, count)| Term { count, ..Term::whole(level, 1) })];
    let fast = Filter::Compare("group".into(), Comparison::Equal, Value::Number(0.0));
    (any, prop::option::weighted(0.2, Just(fast)))
        .prop_map(|(term, filter)| Term { filter, ..term })
}

fn step() -> impl Strategy<Value = Step> {
    let from = prop_oneof![4 => Just(0), 1 => 0..60 as Time];
    prop_oneof![
        8 => (any::<prop::sample::Index>(), 1..30 as Time, from).prop_map(|(request, length, from)| Step::Book { request, length, from }),
        1 => any::<prop::sample::Index>().prop_map(Step::Release),
    ]
}

/// Every bit and tally of every slot equals a recount from the model.
fn check_summaries(slots: &SlotSet, model: &Model) {
    let cluster = &slots.cluster;
    for (start, tally) in slots.pages.tallies() {
        let window = Window::lasting(start, 1);
        let free: UnitSet =
            model.free(window).into_iter().map(|unit| Span::new(unit, unit + 1)).collect();
        assert_eq!(slots.free(window), free);
        let free_in = |cell: u32| free.intersection(&cluster.cell(cell).units.into());
        let count = |units: &UnitSet, level| {
            cluster.counts(units).get(cluster.level(level).name.as_str()).copied().unwrap_or(0)
        };
        let is_idle = |cell: &u32| free_in(*cell).len() == cluster.cell(*cell).units.len();
        let cells = 0..cluster.all_cells().end;
        assert_eq!(tally[0] as usize, cells.clone().filter(is_idle).count());
        slots
            .tallied
            .iter()
            .zip(&tally[1..])
            .for_each(|(&level, &tallied)| assert_eq!(tallied, count(&free, level)));
        for (plane, gauge) in slots.gauges.iter().enumerate() {
            let mut found = vec![u64::MAX; cluster.words()];
            let stretch = slots.pages.stretches(slots.pages.slots_of(window)).next().unwrap();
            slots.pages.intersect(&stretch, slots.words_of(plane).start, &mut found);
            for cell in cells.clone() {
                let is_set = crate::bits::contains(&found, cell);
                match *gauge {
                    Gauge::Idle => assert_eq!(is_set, is_idle(&cell)),
                    Gauge::Open => assert!(is_set || free_in(cell).is_empty()),
                    Gauge::AtLeast(level, units) => {
                        assert_eq!(is_set, count(&free_in(cell), level) >= units)
                    }
                }
            }
        }
    }
}

fn check(
    groups: Vec<Vec<Shape>>,
    requests: Vec<Vec<Term>>,
    outages: Vec<(u32, u32, Time, Option<Time>)>,
    steps: Vec<Step>,
) {
    let mut units = 0;
    let blocks: Vec<Vec<Block>> =
        groups.iter().map(|shapes| Block::grow(shapes, &mut units)).collect();
    let fast = blocks[0].iter().flat_map(|block| block.units.clone()).collect();
    let root = Block {
        level: String::new(),
        units: (0..units).collect(),
        children: blocks.into_iter().flatten().collect(),
    };
    let mut model = Model { root, fast, holds: Vec::new() };
    let group = |(shapes, index)| Group {
        shapes,
        properties: [("group".into(), Value::Number(f64::from(index)))].into(),
        ..Group::default()
    };
    let cluster = Arc::new(
        Cluster::new(&groups.into_iter().zip(0..).map(group).collect::<Vec<_>>()).unwrap(),
    );
    let mut demands = Demands::default();
    let requests: Vec<_> = requests
        .into_iter()
        .map(Request::new)
        .map(|request| (demands.compile(&request, &cluster), request))
        .collect();
    let (mut slots, mut search) = (SlotSet::new(cluster, 0, demands.gauges()), Search::default());

    for &(first, count, start, length) in &outages {
        let down = Span::new(first % units, (first % units + count).min(units)).into();
        let window = Window { start, end: length.map_or(FOREVER, |length| start + length) };
        slots.cover(&down, window);
        model.holds.push((down, window));
    }
    let mut edges: BTreeSet<Time> =
        model.holds.iter().flat_map(|(_, window)| [window.start, window.end]).collect();
    for step in steps {
        match step {
            Step::Book { request, length, from } => {
                let (demand, request) = request.get(&requests);
                let found = demand
                    .as_ref()
                    .ok()
                    .and_then(|demand| search.earliest(&slots, demand, length, from..=FOREVER));
                let expected = model.earliest(request, length, from, &edges);
                assert_eq!(
                    found.as_ref().map(|(start, units)| (*start, units.iter().collect())),
                    expected,
                    "{request}"
                );
                if let Some((start, units)) = found {
                    slots.hold(&units, Window::lasting(start, length));
                    model.holds.push((units, Window::lasting(start, length)));
                    edges.extend([start, start + length]);
                }
            }
            Step::Release(index) if model.holds.len() > outages.len() => {
                let (units, window) = model
                    .holds
                    .remove(outages.len() + index.index(model.holds.len() - outages.len()));
                slots.release(&units, window);
                search.forget();
            }
            Step::Release(_) => {}
        }
    }
    check_summaries(&slots, &model);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn searches_and_summaries_equal_a_naive_model(
        groups in prop::collection::vec(group_shapes(), 1..4),
        requests in prop::collection::vec(prop_oneof![4 => prop::collection::vec(term(), 1), 1 => prop::collection::vec(term(), 2)], 2..8),
        outages in prop::collection::vec((0..200u32, 1..9u32, 0..50 as Time, prop::option::weighted(0.8, 1..40 as Time)), 0..4),
        steps in prop::collection::vec(step(), 1..45),
    ) {
        check(groups, requests, outages, steps);
    }
}
