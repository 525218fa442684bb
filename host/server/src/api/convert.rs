//! Between the daemon's own types and those of HTTP and JSON.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use slotwise_controller::ErrorKind;
use slotwise_core::{Totals, Weights};
use slotwise_engines::external::NodePause;

use crate::problem::{Kind, Problem};
use crate::store::{
    self, GroupProgress, StretchState, SwapRecord, UsageFilter, UsageGrouping, UsageReport,
    UsageSum,
};
use crate::wire::{
    Drain, ErrorBody, GroupView, Phase, Swap, UsageKey, UsagePage, UsageQuery, UsageRow,
};

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.kind {
            Kind::Common(ErrorKind::Invalid) => StatusCode::BAD_REQUEST,
            Kind::Common(ErrorKind::Refused) => StatusCode::CONFLICT,
            Kind::Common(ErrorKind::Forbidden) => StatusCode::FORBIDDEN,
            Kind::Common(ErrorKind::NotFound) => StatusCode::NOT_FOUND,
            Kind::Common(ErrorKind::Internal) => StatusCode::INTERNAL_SERVER_ERROR,
            Kind::Common(ErrorKind::PolicyFailed) | Kind::Stopping => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Kind::Unwritten => StatusCode::INSUFFICIENT_STORAGE,
            Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
            Kind::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Kind::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        };
        (status, Json(ErrorBody { error: self.message })).into_response()
    }
}

impl From<Drain> for store::Drain {
    fn from(Drain { reason, from, until }: Drain) -> Self {
        Self { reason, from, until }
    }
}

impl From<&NodePause> for store::Drain {
    fn from(NodePause { why, from, until }: &NodePause) -> Self {
        Self { reason: why.clone(), from: Some(*from), until: Some(*until) }
    }
}

impl From<store::Drain> for Drain {
    fn from(store::Drain { reason, from, until }: store::Drain) -> Self {
        Self { reason, from, until }
    }
}

impl From<SwapRecord> for Swap {
    fn from(SwapRecord { at, trigger, user, generation, error, changes }: SwapRecord) -> Self {
        Self { at, trigger, user, generation, error, changes }
    }
}

impl From<GroupProgress> for GroupView {
    fn from(GroupProgress { name, states, peak_mib, .. }: GroupProgress) -> Self {
        let complete = states.keys().all(|state| state == "succeeded" || state == "waived");
        Self { name, states, complete, peak_mib }
    }
}

impl From<StretchState> for Phase {
    fn from(state: StretchState) -> Self {
        match state {
            StretchState::Ended(_) => Self::Ended,
            StretchState::Running => Self::Running,
            StretchState::Reserved => Self::Reserved,
        }
    }
}

impl From<UsageQuery> for UsageFilter {
    fn from(query: UsageQuery) -> Self {
        let UsageQuery { by, since, until, job, user, project, queue, inner, after } = query;
        let by = match by {
            UsageKey::Job => UsageGrouping::Job,
            UsageKey::User => UsageGrouping::User,
            UsageKey::Project => UsageGrouping::Project,
            UsageKey::Queue => UsageGrouping::Queue,
        };
        Self { by, since, until, job, user, project, queue, inner, after }
    }
}

fn usage_row(sum: UsageSum, weights: &Weights) -> UsageRow {
    let UsageSum { job, user, project, queue, instance_type, level, totals } = sum;
    let Totals { used, preempted, placeholder, asked } = totals;
    let billed = (totals.held() as f64 * weights.of(&level)).round() as u64;
    UsageRow {
        job,
        user,
        project,
        queue,
        instance_type,
        level,
        used,
        preempted,
        placeholder,
        asked,
        billed,
    }
}

pub(super) fn usage_page(UsageReport { rows, next }: UsageReport, weights: &Weights) -> UsagePage {
    UsagePage { rows: rows.into_iter().map(|sum| usage_row(sum, weights)).collect(), next }
}
