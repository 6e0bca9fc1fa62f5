//! Names, listings and retries that the recipes share.

use std::time::Duration;

use crate::api::nodes::unless;
use crate::{Call, Client, Error, ErrorCode, Result, Watch};

/// How long to leave a server alone that takes no writes just now.
const RESPITE: Duration = Duration::from_millis(200);

pub(super) fn join(dir: &str, name: &str) -> String {
    match dir {
        // It stays relative, so that it is refused.
        "" => name.into(),
        "/" => format!("/{name}"),
        _ => format!("{dir}/{name}"),
    }
}

/// Makes a name that no other call has, so that its maker can tell whether the node was created.
pub(super) fn unique(zk: &Client, label: &str) -> String {
    format!("{label}-{:016x}", zk.random())
}

/// The label in the name of a sequential node, `LABEL-UNIQUE_NUMBER`.
pub(super) fn label(name: &str) -> Option<&str> {
    Some(name.rsplit_once('_')?.0.rsplit_once('-')?.0)
}

/// The number that the server gave a sequential node.
pub(super) fn number(name: &str) -> Option<i32> {
    let (_, digits) = name.rsplit_once('_')?;
    digits.parse().ok().filter(|_| digits.len() >= 10)
}

/// The sequential nodes among `names`, oldest first, also where their numbers have wrapped around.
pub(super) fn in_order(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| number(name).is_some());
    let origin = names.first().and_then(|name| number(name)).unwrap_or(0);
    names.sort_by_cached_key(|name| number(name).map(|number| number.wrapping_sub(origin)));
    names
}

/// The sequential nodes under `dir`, which need not exist, oldest first.
pub(super) async fn line(zk: &Client, dir: &str) -> Result<Vec<String>> {
    let listing = unless(ErrorCode::NoNode, zk.retry(|| zk.children(dir)).await)?;
    Ok(in_order(listing.unwrap_or_default().0))
}

/// [`line`], with a watch that fires when it changes.
pub(super) async fn line_and_watch(zk: &Client, dir: &str) -> Result<(Vec<String>, Watch)> {
    loop {
        let listing = zk.retry(|| zk.children_and_watch(dir)).await;
        if let Some((names, _, watch)) = unless(ErrorCode::NoNode, listing)? {
            return Ok((in_order(names), watch));
        }
        if let (None, watch) = zk.retry(|| zk.exists_and_watch(dir)).await? {
            return Ok((Vec::new(), watch));
        }
    }
}

/// Repeats a write until a server has ruled on it, or the session is over.
pub(super) async fn insist<T>(zk: &Client, mut write: impl FnMut() -> Call<T>) -> Result<T> {
    loop {
        match write().await {
            Err(Error::ConnectionLoss) => {}
            Err(Error::Refused(ErrorCode::NotReadOnly | ErrorCode::Throttled)) => {
                zk.sleep(RESPITE).await;
            }
            result => return result,
        }
    }
}

/// Deletes a node with a [`unique`] name. With any other, a second try could hit a successor.
pub(super) async fn remove(zk: &Client, path: &str) -> Result<()> {
    unless(ErrorCode::NoNode, insist(zk, || zk.delete(path, None)).await).map(drop)
}

/// [`remove`], for destructors. The first try goes out before the session's next request.
pub(super) fn remove_soon(zk: &Client, path: &str) {
    let (first_try, own, path) = (zk.delete(path, None), zk.clone(), path.to_owned());
    let task = zk.spawn(async move {
        if unless(ErrorCode::NoNode, first_try.await).is_err() {
            // If this fails too, the node goes with the session.
            _ = remove(&own, &path).await;
        }
    });
    task.detach();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_its_order_when_the_numbers_wrap() {
        let oldest_first = ["z-1_2147483646", "b-2_2147483647", "a-3_-2147483648"];
        let mut names: Vec<_> = oldest_first.map(String::from).into();
        names.extend(["nested".into(), "shard_7".into()]);
        names.sort();
        assert_eq!(in_order(names), oldest_first);
    }

    #[test]
    fn a_label_may_hold_the_separators() {
        assert_eq!(label("web_1-a-00000000000000ff_0000000003"), Some("web_1-a"));
    }
}
