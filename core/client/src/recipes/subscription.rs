//! Streams of values and of messages.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};

use crate::{Error, Result, Watch};

/// A stream that goes on through connection loss. It ends after its first error, such as the end
/// of the session. It does nothing while nobody waits on it.
#[must_use = "a subscription does nothing unless it is read"]
pub struct Subscription<T> {
    items: BoxStream<'static, Result<T>>,
    error: Option<Error>,
}

impl<T> Subscription<T> {
    /// The next item. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Result<T> {
        self.next().await.unwrap_or_else(|| Err(self.error.unwrap_or(Error::Closed)))
    }

    pub(super) fn new(items: impl Stream<Item = Result<T>> + Send + 'static) -> Self {
        Subscription { items: items.boxed(), error: None }
    }
}

impl<T: Clone + PartialEq + Send + 'static> Subscription<T> {
    /// Gives what `look` finds, and looks again whenever its watch fires. `look` is passed the
    /// last value.
    pub(super) fn of_changes<F>(look: impl FnMut(Option<T>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(T, Watch)>> + Send + 'static,
    {
        let start = (look, None::<T>, None::<Watch>);
        Subscription::new(stream::try_unfold(start, |(mut look, last, mut watch)| async move {
            loop {
                if let Some(watch) = &mut watch {
                    watch.changed().await?;
                }
                let (value, next) = look(last.clone()).await?;
                watch = Some(next);
                if last.as_ref() != Some(&value) {
                    return Ok(Some((value.clone(), (look, Some(value), watch))));
                }
            }
        }))
    }
}

impl<T> Stream for Subscription<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        if self.error.is_some() {
            return Poll::Ready(None);
        }
        let item = ready!(self.items.poll_next_unpin(context));
        if let Some(Err(error)) = item {
            self.error = Some(error);
        }
        Poll::Ready(item)
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Subscription")
    }
}
