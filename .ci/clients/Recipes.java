import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.queue.SimpleDistributedQueue;
import org.apache.curator.retry.RetryForever;

/** Curator's recipes through a leader's death. Usage: Recipes HOSTS FILE, where FILE appears after it. */
public final class Recipes {
    private static final int WORKERS = 3;
    private static final AtomicInteger holders = new AtomicInteger();
    private static final AtomicInteger turns = new AtomicInteger();

    public static void main(String[] args) {
        try {
            run(args[0], Path.of(args[1]));
            System.out.println("Curator: latch, cache, barrier, counter, queue and " + turns + " turns at a lock held");
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void run(String hosts, Path killed) throws Exception {
        CuratorFramework main = connect(hosts);
        main.create().creatingParentsIfNeeded().forPath("/curator/count", "0".getBytes());
        CuratorCache cache = CuratorCache.build(main, "/curator");
        cache.start();

        ExecutorService pool = Executors.newFixedThreadPool(WORKERS);
        List<LeaderLatch> latches = new ArrayList<>();
        List<Future<Void>> workers = new ArrayList<>();
        for (int i = 0; i < WORKERS; i++) {
            CuratorFramework client = connect(hosts);
            latches.add(new LeaderLatch(client, "/curator/latch"));
            latches.get(i).start();
            workers.add(pool.submit(() -> work(client, killed)));
        }
        eventually("the lock is in use", () -> turns.get() > 10);
        System.out.println("ready");
        for (Future<Void> worker : workers) {
            worker.get();
        }

        while (!latches.isEmpty()) {
            eventually("one latch leads", () -> latches.stream().filter(LeaderLatch::hasLeadership).count() == 1);
            LeaderLatch leader = latches.stream().filter(LeaderLatch::hasLeadership).findAny().orElseThrow();
            leader.close();
            latches.remove(leader);
        }
        eventually("the cache has the count",
            () -> new String(cache.get("/curator/count").orElseThrow().getData()).equals(turns.toString()));
        eventually("the counter counts each worker", () -> counter(main).get().postValue() == WORKERS);
        SimpleDistributedQueue queue = new SimpleDistributedQueue(main, "/curator/queue");
        for (int i = 0; i < WORKERS; i++) {
            check("each worker's message is queued", queue.poll(60, TimeUnit.SECONDS) != null);
        }
        check("the queue is empty", queue.poll() == null);
    }

    private static Void work(CuratorFramework client, Path killed) throws Exception {
        InterProcessMutex lock = new InterProcessMutex(client, "/curator/lock");
        for (int afterwards = 0; afterwards < 10; afterwards += Files.exists(killed) ? 1 : 0) {
            lock.acquire();
            check("the lock has one holder", holders.incrementAndGet() == 1);
            int count = Integer.parseInt(new String(client.getData().forPath("/curator/count")));
            check("the holder sees the last holder's write", count == turns.get());
            client.setData().forPath("/curator/count", String.valueOf(turns.incrementAndGet()).getBytes());
            holders.decrementAndGet();
            lock.release();
        }
        DistributedDoubleBarrier barrier = new DistributedDoubleBarrier(client, "/curator/barrier", WORKERS);
        check("all enter the barrier", barrier.enter(60, TimeUnit.SECONDS));
        check("the counter goes up", counter(client).increment().succeeded());
        new SimpleDistributedQueue(client, "/curator/queue").offer(new byte[1]);
        return null;
    }

    private static CuratorFramework connect(String hosts) {
        CuratorFramework client = CuratorFrameworkFactory.newClient(hosts, new RetryForever(50));
        client.start();
        return client;
    }

    private static DistributedAtomicLong counter(CuratorFramework client) {
        return new DistributedAtomicLong(client, "/curator/counter", new RetryForever(10));
    }

    private static void check(String what, boolean holds) {
        if (!holds) {
            throw new AssertionError("expected that " + what);
        }
    }

    private static void eventually(String what, Callable<Boolean> holds) throws Exception {
        for (int tries = 0; !holds.call(); tries++) {
            check(what, tries < 1200);
            Thread.sleep(50);
        }
    }
}
