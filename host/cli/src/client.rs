//! Talking to a daemon over its Unix socket.

use std::time::{Duration, Instant};

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use slotwise_engines::SocketPath;
use slotwise_formats::text::printable;
use slotwise_server::StateFolder;
use slotwise_server::wire::ErrorBody;

/// How long a command that waits gives a daemon to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failed {
    #[error(
        "no daemon answers in {0}; start one with `slotwise serve`, or name its folder with --state"
    )]
    Unreachable(String),
    #[error(
        "the daemon went away before it answered, so it may or may not have acted; look with `slotwise jobs --all`"
    )]
    CutOff,
    #[error("{}", printable(.1))]
    Refused(StatusCode, String),
}

impl Failed {
    pub(crate) fn is_bad_input(&self) -> bool {
        matches!(self, Self::Refused(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE, _))
    }
}

pub(crate) struct Client {
    http: reqwest::blocking::Client,
    folder: StateFolder,
    socket: SocketPath,
}

fn unreachable(folder: &StateFolder, cause: impl std::fmt::Display) -> Failed {
    Failed::Unreachable(format!("{} ({cause})", folder.path().display()))
}

impl Client {
    pub(crate) fn new(folder: StateFolder) -> anyhow::Result<Self> {
        let socket = folder.socket().map_err(|error| unreachable(&folder, error))?;
        let http = reqwest::blocking::Client::builder()
            .unix_socket(socket.as_ref())
            .no_proxy()
            .timeout(None)
            .build()?;
        Ok(Self { http, folder, socket })
    }

    pub(crate) fn folder(&self) -> &StateFolder {
        &self.folder
    }

    pub(crate) fn socket(&self) -> &std::path::Path {
        self.socket.as_ref()
    }

    /// Each segment of the path may be anyone's text.
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = Url::parse("http://localhost/v1").expect("it is a valid URL");
        url.path_segments_mut().expect("it has a path").extend(path);
        self.http.request(method, url)
    }

    pub(crate) fn get(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub(crate) fn send(&self, request: RequestBuilder) -> Result<Response, Failed> {
        let response = request.send().map_err(|error| match error.is_connect() {
            true => unreachable(&self.folder, anyhow::Error::from(error).root_cause()),
            false => Failed::CutOff,
        })?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Failed::Refused(
                status,
                response.json::<ErrorBody>().map_or_else(|_| status.to_string(), |body| body.error),
            )),
        }
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failed> {
        self.send(request)?.json().map_err(|_| Failed::CutOff)
    }
}

/// Repeats an exchange that changes nothing, if the daemon restarts in the middle of it.
pub(crate) fn across_restarts<T>(
    mut has_answered: bool,
    mut exchange: impl FnMut() -> Result<T, Failed>,
) -> Result<T, Failed> {
    let mut last_seen = Instant::now();
    loop {
        match exchange() {
            Err(Failed::CutOff) => (has_answered, last_seen) = (true, Instant::now()),
            Err(Failed::Unreachable(_))
                if has_answered && last_seen.elapsed() < RESTART_PATIENCE => {}
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
