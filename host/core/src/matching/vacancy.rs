//! What the matcher may choose from.

use super::{AvailabilityBitmap, Demand};
use crate::cluster::Piece;
use crate::resources::bits;
use crate::resources::portion::Portion;
use crate::{Cluster, Span, UnitSet};

/// What is free for one demand.
pub(crate) trait Vacancy {
    /// The cells that one of the demand's probes finds. Exact for a probe of idle cells; any other
    /// may find too many, but none that is held whole.
    fn cells(&self, probe: usize) -> &[u64];

    /// The units that are not free in a cell that a probe found.
    fn held(&self, cell: u32) -> Portion;
}

/// A vacancy in which exactly the given units are free.
pub(crate) struct Only<'a> {
    cluster: &'a Cluster,
    units: &'a UnitSet,
    found: Vec<Vec<u64>>,
}

impl<'a> Only<'a> {
    pub(crate) fn new(cluster: &'a Cluster, demand: &Demand, units: &'a UnitSet) -> Self {
        let (mut idle, mut open) = (vec![0; cluster.words()], vec![0; cluster.words()]);
        cluster.cut(units, |piece| match piece {
            Piece::Whole(cells) => {
                for set in [&mut idle, &mut open] {
                    bits::insert(set, cells);
                }
            }
            Piece::Partial(cell, _) => bits::insert(&mut open, Span::new(cell, cell + 1)),
        });
        let found = demand.probes.iter().map(|probe| {
            let mut cells = probe.cells.clone();
            bits::intersect(
                &mut cells,
                if probe.bitmaps == [AvailabilityBitmap::Idle] { &idle } else { &open },
            );
            cells
        });
        Self { cluster, units, found: found.collect() }
    }
}

impl Vacancy for Only<'_> {
    fn cells(&self, probe: usize) -> &[u64] {
        &self.found[probe]
    }

    fn held(&self, cell: u32) -> Portion {
        let (units, mut held) = (self.cluster.cell(cell).units, Portion::default());
        insert_locally(&mut held, self.units.gaps(units), units.start);
        held
    }
}

pub(super) fn insert_locally(
    portion: &mut Portion,
    spans: impl Iterator<Item = Span>,
    first_unit: u32,
) {
    for span in spans {
        portion.insert(Span::new(span.start - first_unit, span.end - first_unit));
    }
}
