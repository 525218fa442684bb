//! The dashboard's files. The page reads the same routes as any other client.

use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Redirect};

use crate::problem::{Problem, Result};

macro_rules! web {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../../../../web/", $path)))),*] };
}

const INDEX: &str = "dashboard/index.html";
const FILES: &[(&str, &str)] = web!(
    "common/charts.js",
    "common/page.css",
    "common/page.js",
    "dashboard/api.js",
    "dashboard/dashboard.css",
    "dashboard/gantt.js",
    "dashboard/index.html",
    "dashboard/job.js",
    "dashboard/kept.js",
    "dashboard/main.js",
    "dashboard/nodes.js",
    "dashboard/output.js",
    "dashboard/pager.js",
    "dashboard/policies.js",
    "dashboard/queue.js",
    "dashboard/table.js",
    "dashboard/terminal.js",
    "dashboard/usage.js"
);

/// The browser itself refuses any other origin, inline code, and text that is parsed as markup.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The page's paths are relative to its folder.
pub(super) async fn without_slash() -> Redirect {
    Redirect::permanent("dashboard/")
}

pub(super) async fn file(path: Option<Path<String>>) -> Result<impl IntoResponse> {
    let path = path.as_ref().map_or(INDEX, |path| path.as_str());
    let (_, text) = (FILES.iter().find(|(name, _)| *name == path))
        .ok_or_else(|| Problem::not_found("the dashboard has no such file"))?;
    let kind = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/html; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text))
}
