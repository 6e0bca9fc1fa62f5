//! `/commands/snapshot`: a backup of a running server, as a snapshot file of Apache ZooKeeper.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use zoosim_apache::Image;
use zoosim_server::transfer::items;

use super::{Failure, Line};
use crate::inbox::Event;

/// Each holds a second copy of the tree until it is sent.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

pub async fn download(line: Line, login: Option<Vec<u8>>) -> Result<Response, Failure> {
    let busy = |_| (StatusCode::TOO_MANY_REQUESTS, "another snapshot is being sent".into());
    let place = ONE_AT_A_TIME.try_acquire().map_err(busy)?;
    let ((tell, told), (sender, mut pieces)) = (oneshot::channel(), mpsc::channel(1));
    tokio::task::spawn_blocking(move || {
        let copied = Handle::current().block_on(copy(&Copying(line), login));
        let image = match copied {
            Ok(image) => image,
            Err(failure) => {
                // The caller may try again at once.
                drop(place);
                _ = tell.send(Err(failure));
                return;
            }
        };
        let mut size = 0;
        image.write(|piece| size += piece.len());
        _ = tell.send(Ok((image.zxid, size)));
        image.write(|piece| _ = sender.blocking_send(Bytes::copy_from_slice(piece)));
    });
    let (zxid, size) =
        told.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??;
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/octet-stream".into()),
        (
            header::CONTENT_DISPOSITION.as_str(),
            format!("attachment; filename=\"snapshot.{:x}\"", zxid.0),
        ),
        (header::CONTENT_LENGTH.as_str(), size.to_string()),
        ("last_zxid", zxid.0.to_string()),
        ("snapshot_size", size.to_string()),
    ];
    let body =
        stream::poll_fn(move |cx| pieces.poll_recv(cx).map(|piece| piece.map(Ok::<_, Infallible>)));
    Ok((headers, Body::from_stream(body)).into_response())
}

/// Frees the server of the copy, however that ends.
struct Copying(Line);

impl Drop for Copying {
    fn drop(&mut self) {
        self.0.0.post(Event::Ask(Box::new(|server, _| server.abandon_backup())));
    }
}

/// The server goes on with its work between two slices.
async fn copy(Copying(line): &Copying, login: Option<Vec<u8>>) -> Result<Image, Failure> {
    let begun = line.ask(move |server, _| server.begin_backup(login.as_deref())).await?;
    begun.map_err(|refusal| super::commands::failure(refusal, StatusCode::SERVICE_UNAVAILABLE))?;
    let mut image = Image::default();
    loop {
        let lost = (StatusCode::SERVICE_UNAVAILABLE, "the server lost its role meanwhile".into());
        let (slice, is_last) = line.ask(|server, _| server.backup_slice()).await?.ok_or(lost)?;
        items(&slice).for_each(|item| image.add(item));
        if is_last {
            return Ok(image);
        }
    }
}
