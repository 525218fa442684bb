//! Tests of the whole state machine, with small native policies. Every step is validated.

mod carrying;
mod containment;
mod damage;
mod dependencies;
mod evictions;
mod fixture;
mod gangs;
mod life;
mod lines;
mod poisoned;
mod policies;
mod quotas;
mod random;
mod reservations;
mod restore;
mod selection;
mod submission;
mod throttles;
mod updates;
