//! The forecasts of the users who have jobs waiting. They are kept from call to call, and each call
//! checks them against the notes, so a fresh instance knows as much as a warm one.

use std::collections::BTreeMap;

use slotwise_sdk::{Job, Symbol, notes};

use crate::forecast::Forecast;
use crate::history::History;
use crate::store;

/// Every so many calls all is dropped, or it would grow with every user and request.
const CALLS_KEPT: u32 = 256;

#[derive(Default)]
pub struct Users {
    call: u32,
    by_name: BTreeMap<Symbol, User>,
}

#[derive(Default)]
struct User {
    key: String,
    /// The last call in which the note was read, and what it held.
    call: u32,
    note: Vec<u8>,
    history: History,
    /// By walltime and units, since queues are full of jobs that ask for the same.
    forecasts: BTreeMap<(u32, u32), Forecast>,
}

impl Users {
    pub fn for_another_call(&mut self) -> &mut Self {
        if self.call == CALLS_KEPT {
            *self = Self::default();
        }
        self.call += 1;
        self
    }

    pub fn look_up(&mut self, job: &Job) -> (&History, &Forecast) {
        let new = || User { key: store::key_of(job.user), ..User::default() };
        let User { key, call, note, history, forecasts } =
            self.by_name.entry(job.user).or_insert_with(new);
        if std::mem::replace(call, self.call) != self.call {
            let current = notes::recall(key).unwrap_or_default();
            if current != *note {
                (*history, *note) = (History::decode(&current), current);
                forecasts.clear();
            }
        }
        let forecast = || Forecast::new(history, job.walltime, job.units);
        (history, forecasts.entry((job.walltime, job.units)).or_insert_with(forecast))
    }
}
