use std::time::Duration;

use zoosim_client::{Client, Result};
use zoosim_test::{Application, Test};

fn sale(take: impl AsyncFn(&Client) -> Result<i32> + Send + Sync + 'static) -> Test {
    let application = Application::<Vec<i32>>::new("tickets")
        .actors("buyer", 2..=3, async move |zk, actor| {
            while actor.running() {
                let ticket = take(&zk).await?;
                actor.note(format_args!("takes ticket {ticket}"));
                actor.update(|sold| sold.push(ticket));
                zk.sleep(Duration::from_millis(500 + zk.random_below(500))).await;
            }
            Ok(())
        })
        .always("no ticket is sold twice", |sold| {
            sold.split_last().is_none_or(|(last, earlier)| !earlier.contains(last))
        })
        .progress("tickets sold", |sold| sold.len() as u64);
    Test::new(application).seeds(0..20)
}

#[test]
fn tickets_are_unique() {
    sale(tickets::take).run();
}

/// `cargo test thrift -- --nocapture` shows what a failure looks like.
#[test]
#[should_panic(expected = "no ticket is sold twice")]
fn thrift_sells_a_ticket_twice() {
    sale(tickets::take_thriftily).run();
}
