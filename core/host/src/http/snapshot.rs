//! `/commands/snapshot`: a backup of a running server, as a snapshot file of Apache ZooKeeper.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use zoosim_server::transfer::items;

use super::{Failure, Line};
use crate::inbox::Event;

/// A snapshot is whole in memory until it is sent.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

/// Bytes handed to HTTP at a time.
const PIECE: usize = 256 << 10;

pub async fn download(line: Line, login: Option<Vec<u8>>) -> Result<Response, Failure> {
    let busy = |_| (StatusCode::TOO_MANY_REQUESTS, "another snapshot is being sent".into());
    let place = ONE_AT_A_TIME.try_acquire().map_err(busy)?;
    let slices = copy(&Copying(line), login).await?;
    let convert = move || {
        let file = zoosim_apache::snapshot_of(|tell| {
            slices.into_iter().for_each(|s| items(&s).for_each(&mut *tell))
        });
        (file, place)
    };
    let converted = tokio::task::spawn_blocking(convert).await;
    let ((zxid, file), place) =
        converted.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let (file, size) = (Bytes::from(file), |file: &Bytes| file.len().to_string());
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/octet-stream".into()),
        (
            header::CONTENT_DISPOSITION.as_str(),
            format!("attachment; filename=\"snapshot.{:x}\"", zxid.0),
        ),
        (header::CONTENT_LENGTH.as_str(), size(&file)),
        ("last_zxid", zxid.0.to_string()),
        ("snapshot_size", size(&file)),
    ];
    let pieces = stream::iter((0..file.len()).step_by(PIECE)).map(move |start| {
        let _held = &place;
        Ok::<_, std::convert::Infallible>(file.slice(start..file.len().min(start + PIECE)))
    });
    Ok((headers, axum::body::Body::from_stream(pieces)).into_response())
}

/// Frees the server of the copy, however the request ends.
struct Copying(Line);

impl Drop for Copying {
    fn drop(&mut self) {
        self.0.0.post(Event::Ask(Box::new(|server, _| server.abandon_backup())));
    }
}

/// The server goes on with its work between two slices.
async fn copy(Copying(line): &Copying, login: Option<Vec<u8>>) -> Result<Vec<Bytes>, Failure> {
    let begun = line.ask(move |server, _| server.begin_backup(login.as_deref())).await?;
    begun.map_err(|refusal| super::commands::failure(refusal, StatusCode::SERVICE_UNAVAILABLE))?;
    let mut slices = Vec::new();
    loop {
        let lost = (StatusCode::SERVICE_UNAVAILABLE, "the server lost its role meanwhile".into());
        let (slice, is_last) = line.ask(|server, _| server.backup_slice()).await?.ok_or(lost)?;
        slices.push(slice);
        if is_last {
            return Ok(slices);
        }
    }
}
