//! A request on its way.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::channel::oneshot;
use zoosim_wire::{Blob, Container, Reply};

use super::{Error, Result};

pub(super) type Replier = oneshot::Sender<Result<Reply>>;
type Finish<T> = Box<dyn FnOnce(Reply) -> Result<T> + Send + Sync>;

/// The future result of a request.
///
/// The request was queued when the call was made, so requests reach the server in call order
/// whenever they are awaited. Dropping this does not take the request back.
#[must_use = "the request is sent, but only its result tells whether it worked"]
pub struct Call<T> {
    reply: oneshot::Receiver<Result<Reply>>,
    finish: Option<Finish<T>>,
    /// It failed before it was queued. It yields once all the same, so that a loop which ignores
    /// the error cannot starve other tasks.
    must_yield: bool,
}

impl<T> Call<T> {
    pub(super) fn new(
        finish: impl FnOnce(Reply) -> Result<T> + Send + Sync + 'static,
    ) -> (Replier, Call<T>) {
        let (replier, reply) = oneshot::channel();
        (replier, Call { reply, finish: Some(Box::new(finish)), must_yield: false })
    }

    pub(crate) fn failed(error: Error) -> Call<T> {
        let (replier, call) = Call::new(move |_| Err(error));
        _ = replier.send(Err(error));
        Call { must_yield: true, ..call }
    }
}

impl<T> Future for Call<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if std::mem::take(&mut self.must_yield) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let reply = ready!(self.reply.poll_unpin(context)).unwrap_or(Err(Error::ConnectionLoss));
        let finish = self.finish.take().expect("a call is not polled after its result");
        Poll::Ready(reply.and_then(finish))
    }
}

/// Takes apart a successful reply, whose shape follows from the request's opcode.
macro_rules! unpack {
    ($shape:pat => $value:expr) => {
        move |reply: zoosim_wire::Reply| match reply.result? {
            $shape => Ok($value),
            _ => Err(zoosim_wire::ErrorCode::MarshallingError.into()),
        }
    };
}
pub(crate) use unpack;

pub(super) fn text(bytes: &impl Container) -> String {
    String::from_utf8_lossy(bytes.bytes()).into_owned()
}

/// Null reads as empty.
pub(super) fn bytes(blob: Blob) -> bytes::Bytes {
    blob.0.unwrap_or_default()
}
