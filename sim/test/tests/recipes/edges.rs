//! Bad input, meddling from outside, and limits.

use futures::future::try_join_all;
use zoosim_test::client::recipes::{
    Barrier, Config, Counter, Lock, MAX_MESSAGE, Membership, Queue, RecipeError,
};
use zoosim_test::client::{CreateMode, Error, ErrorCode, Op};

use crate::{calmly, nap};

#[test]
fn bad_input_is_refused_with_its_cause() {
    calmly(async |zk| {
        for path in ["", "lock", "/lock/", "/a//b"] {
            assert!(matches!(Lock::new(&zk, path).lock().await, Err(Error::BadPath(_))), "{path}");
            assert!(matches!(Counter::new(&zk, path).add(1).await, Err(Error::BadPath(_))));
            assert!(matches!(Queue::new(&zk, path).offer("").await, Err(Error::BadPath(_))));
            assert!(matches!(Queue::new(&zk, path).take().await, Err(Error::BadPath(_))));
        }
        let joined = Membership::new(&zk, "/group").join("a/b", "").await;
        assert_eq!(joined.unwrap_err(), RecipeError::BadName.into());
        let offered = Queue::new(&zk, "/queue").offer(vec![0; MAX_MESSAGE + 1]).await;
        assert!(matches!(offered, Err(Error::TooLarge { .. })));
        assert_eq!(Config::new(&zk, "/config").set("any", -1).await?, None);

        let counter = Counter::new(&zk, "/counter");
        counter.add(i64::MAX).await?;
        assert_eq!(counter.add(1).await, Err(RecipeError::Overflow.into()));
        zk.set("/counter", " 7\r\n", None).await?;
        assert_eq!(counter.add(1).await?, 8);
        zk.set("/counter", "seven", None).await?;
        assert_eq!(counter.get().await, Err(RecipeError::NotANumber.into()));
        Ok(())
    });
}

#[test]
fn a_holder_learns_that_its_node_was_deleted() {
    calmly(async |zk| {
        let guard = Lock::new(&zk, "/lock").lock().await?;
        zk.switch_server();
        guard.lost().await;
        guard.confirm().await?;
        futures::future::join(guard.lost(), zk.delete(guard.path(), None)).await.1?;
        assert_eq!(guard.confirm().await, Err(RecipeError::Revoked.into()));
        assert_eq!(zk.multi([guard.check()]).await.unwrap_err().code(), Some(ErrorCode::NoNode));
        Ok(())
    });
}

#[test]
fn a_refused_acknowledgement_requeues_the_message() {
    calmly(async |zk| {
        let queue = Queue::new(&zk, "/queue");
        queue.offer("job").await?;
        let first = queue.take().await?;
        let id = first.id().to_owned();
        assert!(queue.try_take().await?.is_none());
        let refused = first.ack_with([Op::check("/", None), Op::delete("/missing", None)]).await;
        assert_eq!(refused, Err(Error::StepRefused { step: 1, code: ErrorCode::NoNode }));
        let second = queue.take().await?;
        assert_eq!((second.id(), second.deliveries()), (id.as_str(), 2));
        Ok(())
    });
}

#[test]
fn a_flood_of_concurrent_offers_keeps_buckets_small_and_order() {
    calmly(async |zk| {
        let queue = Queue::new(&zk, "/queue");
        try_join_all((0..70_u8).map(|number| queue.offer([number]))).await?;
        let (buckets, _) = zk.children("/queue/lanes/000").await?;
        assert_eq!(buckets.len(), 2);
        for number in 0..70 {
            let message = queue.take().await?;
            assert_eq!(message.data()[..], [number]);
            message.ack().await?;
        }
        Ok(())
    });
}

#[test]
fn a_stray_node_in_a_lane_is_reported() {
    calmly(async |zk| {
        let queue = Queue::new(&zk, "/queue");
        queue.offer("job").await?;
        zk.create("/queue/lanes/000/stray", "", CreateMode::Persistent).await?;
        assert_eq!(queue.take().await.unwrap_err(), RecipeError::Damaged.into());
        Ok(())
    });
}

#[test]
fn a_party_that_gave_up_does_not_count() {
    calmly(async |zk| {
        let barrier = Barrier::new(&zk, "/barrier", 2);
        for _ in 0..3 {
            assert!(zk.timeout(zk.session_timeout() / 8, barrier.wait()).await.is_err());
        }
        Ok(())
    });
}

#[test]
fn idle_locks_barriers_and_groups_leave_no_node() {
    calmly(async |zk| {
        drop(Lock::new(&zk, "/app/lock").lock().await?);
        Barrier::new(&zk, "/app/barrier", 1).wait().await?;
        drop(Membership::new(&zk, "/app/group").join("me", "").await?);
        while zk.count_descendants("/app").await? > 0 {
            nap(&zk, 500).await;
        }
        Ok(())
    });
}
