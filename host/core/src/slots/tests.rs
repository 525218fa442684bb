//! The slot set and the matcher against a naive model.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

mod model;

use super::{Search, SlotSet};
use crate::matching::AvailabilityBitmap;
use crate::matching::demands::Demands;
use crate::{
    Cluster, Comparison, Count, FOREVER, Filter, Group, Request, SLOT, Series, Shape, Span, Stride,
    Term, Time, UnitSet, Value, Window,
};
use model::{Block, Model};

#[derive(Clone, Debug)]
enum Step {
    Book {
        request: Index,
        length: Time,
        from: Time,
    },
    Release(Index),
    /// A booking returns what it has of one of its nodes.
    Shrink(Index, Index),
}

fn shape(level: &str, count: u32, inside: Vec<Shape>) -> Shape {
    Shape::new(level, count, inside)
}

fn group_shapes() -> impl Strategy<Value = Vec<Shape>> {
    let node = prop_oneof![
        (1..5u32).prop_map(|cores| vec![shape("core", cores, vec![])]),
        (1..4u32, 1..3u32).prop_map(|(cores, gpus)| vec![
            shape("socket", 2, vec![shape("core", cores, vec![])]),
            shape("gpu", gpus, vec![])
        ]),
        (1..4u32, 1..4u32, 2..4u32).prop_map(|(cores, pools, size)| {
            let memory = Shape { size, ..shape("memory", pools, vec![]) };
            vec![shape("socket", 2, vec![shape("core", cores, vec![]), memory])]
        }),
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
        (whole(level, most), prop::collection::vec(inside, 1..3), prop::bool::weighted(0.2))
            .prop_map(|(term, inside, is_exclusive)| Term { is_exclusive, inside, ..term })
    };
    let slot = |members: BoxedStrategy<Vec<Term>>| {
        (whole(SLOT, 3), members).prop_map(|(term, inside)| Term { inside, ..term })
    };
    let members = prop_oneof![
        (whole("core", 2), prop::option::of(whole("memory", 4)))
            .prop_map(|(core, memory)| [core].into_iter().chain(memory).collect()),
        whole("memory", 3).prop_map(|memory| vec![memory]),
        (around("socket", 2, whole("core", 2).boxed()), prop::option::of(whole("gpu", 1)))
            .prop_map(|(socket, gpu)| [socket].into_iter().chain(gpu).collect()),
    ];
    let slots_of_nodes =
        slot(around("node", 2, whole("core", 1).boxed()).prop_map(|node| vec![node]).boxed());
    let inner = prop_oneof![4 => whole("core", 3), 1 => whole("gpu", 1), 1 => whole("socket", 1), 2 => whole("memory", 64),
        1 => whole("memory", 5), 4 => slot(members.boxed()),
        1 => around("socket", 2, whole("core", 2).boxed())].boxed();
    let node = prop_oneof![whole("node", 3), around("node", 2, inner.clone()), inner].boxed();
    let open = (
        prop::sample::select(vec!["node", "core"]),
        prop::sample::select(vec![Count::All, Count::Best, Count::BestHalf]),
    );
    let any = prop_oneof![8 => node.clone(), 2 => around("switch", 2, node), 1 => whole("switch", 1), 2 => whole("core", 12),
        1 => around("switch", 1, slots_of_nodes.boxed()), 1 => whole("licence", 2),
        1 => open.prop_map(|(level, count)| Term { count, ..Term::whole(level, 1) })];
    let fast = Filter::compare("group", Comparison::Equal, Value::Number(0.0));
    (any, prop::option::weighted(0.2, Just(fast)))
        .prop_map(|(term, filter)| Term { filter, ..term })
}

/// One term, whose count is a range if it was a number.
fn range() -> impl Strategy<Value = Vec<Term>> {
    let stride = prop::sample::select(vec![Stride::Add(1), Stride::Add(2), Stride::Multiply(2)]);
    (term(), prop::option::of(1..9u32), stride).prop_map(|(term, more, stride)| {
        let Count::Exactly(min) = term.count else { return vec![term] };
        let series = Series::new(min as u32, more.map(|more| min as u32 + more), stride).unwrap();
        vec![Term { count: Count::among(vec![series]).unwrap(), ..term }]
    })
}

fn step() -> impl Strategy<Value = Step> {
    let from = prop_oneof![2 => Just(0), 1 => 0..60 as Time];
    prop_oneof![
        8 => (any::<Index>(), 1..30 as Time, from).prop_map(|(request, length, from)| Step::Book { request, length, from }),
        1 => any::<Index>().prop_map(Step::Release),
        2 => any::<(Index, Index)>().prop_map(|(booking, node)| Step::Shrink(booking, node)),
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
        for (level, &tallied) in slots.tallied.levels().zip(&tally[1..]) {
            assert_eq!(tallied, count(&free, level));
        }
        for (plane, bitmap) in slots.bitmaps.iter().enumerate() {
            let mut found = vec![u64::MAX; cluster.words()];
            let stretch = slots.pages.stretches(slots.pages.slots_of(window)).next().unwrap();
            slots.pages.intersect(&stretch, slots.words_of(plane).start, &mut found);
            for cell in cells.clone() {
                let is_set = crate::resources::bits::contains(&found, cell);
                match *bitmap {
                    AvailabilityBitmap::Idle => assert_eq!(is_set, is_idle(&cell)),
                    AvailabilityBitmap::Open => assert!(is_set || free_in(cell).is_empty()),
                    AvailabilityBitmap::AtLeast(level, units) => {
                        assert_eq!(is_set, count(&free_in(cell), level) >= units)
                    }
                }
            }
        }
    }
}

/// Releases one booking, or only its part of one node.
fn give_back(
    slots: &mut SlotSet,
    bookings: &mut [(UnitSet, Window)],
    booking: Index,
    node: Option<Index>,
) {
    if bookings.is_empty() {
        return;
    }
    let (units, window) = booking.get_mut(bookings);
    let nodes = slots.cluster.nodes_of(units);
    let returned = match node.filter(|_| !nodes.is_empty()) {
        Some(node) => units.intersection(&slots.cluster.node_units(*node.get(&nodes)).into()),
        None => units.clone(),
    };
    slots.release(&returned, *window);
    *units = units.difference(&returned);
}

/// Jobs that run side by side, each on the next few units and until its own time.
fn start(slots: &mut SlotSet, model: &mut Model, running: Vec<(u32, Time)>) {
    let (mut first, units) = (0, slots.cluster.units().end);
    for (count, end) in running {
        let span = Span::new(first, (first + count).min(units));
        if !span.is_empty() {
            model.holds.push((span.into(), Window { start: 0, end }));
        }
        first = span.end;
    }
    model.holds.sort_by_key(|(_, window)| -window.end);
    slots.hold_until(model.holds.iter().map(|(units, window)| (units, window.end)));
}

fn check(
    groups: Vec<Vec<Shape>>,
    requests: Vec<Vec<Term>>,
    running: Vec<(u32, Time)>,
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
        worth: 1,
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
    let (mut slots, mut search) = (SlotSet::new(cluster, 0, demands.bitmaps()), Search::default());

    start(&mut slots, &mut model, running);
    let fixed = model.holds.len() + outages.len();

    for &(first, count, start, length) in &outages {
        let down = Span::new(first % units, (first % units + count).min(units)).into();
        let window = Window { start, end: length.map_or(FOREVER, |length| start + length) };
        slots.cover(&down, window);
        model.holds.push((down, window));
    }
    let mut edges: BTreeSet<Time> =
        model.holds.iter().flat_map(|(_, window)| [window.start, window.end]).collect();
    for step in steps {
        if !matches!(step, Step::Book { .. }) {
            search.forget();
        }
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
            Step::Release(booking) => {
                give_back(&mut slots, &mut model.holds[fixed..], booking, None)
            }
            Step::Shrink(booking, node) => {
                give_back(&mut slots, &mut model.holds[fixed..], booking, Some(node))
            }
        }
    }
    check_summaries(&slots, &model);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn searches_and_summaries_equal_a_naive_model(
        groups in prop::collection::vec(group_shapes(), 1..4),
        requests in prop::collection::vec(prop_oneof![4 => prop::collection::vec(term(), 1), 1 => range(), 1 => prop::collection::vec(term(), 2)], 2..8),
        running in prop::collection::vec((1..6u32, 1..20 as Time), 0..10),
        outages in prop::collection::vec((0..200u32, 1..9u32, 0..50 as Time, prop::option::weighted(0.8, 1..40 as Time)), 0..4),
        steps in prop::collection::vec(step(), 1..45),
    ) {
        check(groups, requests, running, outages, steps);
    }
}

impl SlotSet {
    /// A line for each slot: its start, its tally, its bits and its free units.
    pub(crate) fn outline(&self) -> Vec<String> {
        let line = |(start, tally): (Time, super::Tally)| {
            let window = Window::lasting(start, 1);
            let stretch = self.pages.stretches(self.pages.slots_of(window)).next().unwrap();
            let mut row = self.idle_row.clone();
            self.pages.intersect(&stretch, 0, &mut row);
            format!("{start}: {tally:?} {row:x?} {}", self.free(window))
        };
        self.pages.tallies().map(line).collect()
    }
}
