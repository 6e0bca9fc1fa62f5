import static org.apache.zookeeper.CreateMode.*;
import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.zookeeper.*;
import org.apache.zookeeper.admin.ZooKeeperAdmin;
import org.apache.zookeeper.data.ACL;
import org.apache.zookeeper.data.Id;
import org.apache.zookeeper.data.Stat;

/** One session, which writes every kind of transaction. */
final class Client {
  static final String LOGIN = "ada:secret";
  private static final int WINDOW = 500;
  final ZooKeeperAdmin zk;
  private final Semaphore window = new Semaphore(WINDOW);
  private final AtomicInteger failures = new AtomicInteger();

  Client(String hosts) throws Exception {
    zk = new ZooKeeperAdmin(hosts, 600_000, event -> {});
    zk.addAuthInfo("digest", LOGIN.getBytes());
    catchUp();
  }

  /** Throws if the session has expired. */
  void catchUp() throws Exception {
    for (int tries = 0; ; tries++) {
      try {
        zk.sync("/", (code, path, context) -> {}, null);
        zk.exists("/", false);
        return;
      } catch (KeeperException.ConnectionLossException lost) {
        if (tries == 200) throw lost;
      }
    }
  }

  private void done(int code) {
    if (code != 0) failures.incrementAndGet();
    window.release();
  }

  private void drain() throws InterruptedException {
    window.acquire(WINDOW);
    window.release(WINDOW);
    if (failures.get() > 0) throw new AssertionError(failures + " requests failed");
  }

  private static List<ACL> acl(int number) {
    return new ArrayList<>(List.of(new ACL(ZooDefs.Perms.ALL, new Id("auth", "")),
        new ACL(ZooDefs.Perms.READ, new Id("ip", "10.0." + number % 256 + ".0/24"))));
  }

  /** Makes the nodes that stay, with changes all along so that snapshots are fuzzy. */
  void fill(int nodes) throws Exception {
    for (String path : List.of("/bulk", "/churn", "/queue", "/gr\u00fc\u00dfe", "/zookeeper/quota/churn")) {
      zk.create(path, null, OPEN_ACL_UNSAFE, PERSISTENT);
    }
    zk.create("/zookeeper/quota/churn/zookeeper_limits", "count=9999,bytes=-1".getBytes(), OPEN_ACL_UNSAFE, PERSISTENT);
    zk.create("/zookeeper/quota/churn/zookeeper_stats", "count=0,bytes=0".getBytes(), OPEN_ACL_UNSAFE, PERSISTENT);
    zk.setData("/", "root".getBytes(), -1);
    zk.create("/mine", new byte[0], acl(1), EPHEMERAL);
    zk.create("/container", null, OPEN_ACL_UNSAFE, CONTAINER);
    zk.create("/ttl", "day".getBytes(), OPEN_ACL_UNSAFE, PERSISTENT_WITH_TTL, new Stat(), 86_400_000);
    Random random = new Random(1);
    for (int first = 0; first < nodes; first += 20) {
      List<Op> ops = new ArrayList<>();
      for (int n = first; n < Math.min(first + 20, nodes); n++) {
        String path = "/bulk/" + n / 1000 + (n % 1000 == 0 ? "" : "/" + n);
        byte[] data = ("value " + n + " ").repeat(1 + n % 9).getBytes();
        ops.add(Op.create(path, data, n % 7 == 0 ? acl(n) : OPEN_ACL_UNSAFE, PERSISTENT));
      }
      window.acquire();
      zk.multi(ops, (code, path, context, results) -> done(code), null);
      change(random);
    }
    drain();
  }

  /** Many of these fail, which is logged too. */
  private void change(Random random) throws InterruptedException {
    String path = "/churn/" + random.nextInt(4) + (random.nextBoolean() ? "" : "/" + random.nextInt(2));
    byte[] data = ("" + random.nextInt(100_000)).getBytes();
    AsyncCallback.StatCallback set = (code, at, context, stat) -> done(0);
    window.acquire();
    switch (random.nextInt(8)) {
      case 0, 1 -> zk.create(path, data, acl(random.nextInt(999)), PERSISTENT, (code, at, context, name) -> done(0), null);
      case 2, 3 -> zk.delete(path, -1, (code, at, context) -> done(0), null);
      case 4 -> zk.setData(path, random.nextInt(4) == 0 ? null : data, -1, set, null);
      case 5 -> zk.setACL(path, acl(random.nextInt(999)), -1, set, null);
      case 6 -> zk.create("/queue/item-", data, OPEN_ACL_UNSAFE, PERSISTENT_SEQUENTIAL, (code, at, context, name, stat) -> done(code), null);
      default -> zk.multi(List.of(Op.setData("/churn", data, -1), Op.check(path, -1), Op.delete(path, -1),
          Op.create(path, data, OPEN_ACL_UNSAFE, PERSISTENT)), (code, at, context, results) -> done(0), null);
    }
  }

  /** Changes the tree, with the help of a session that comes and goes. */
  void churn(String hosts, int seed, int changes) throws Exception {
    Client guest = new Client(hosts);
    guest.zk.create("/queue/guest-", null, OPEN_ACL_UNSAFE, EPHEMERAL_SEQUENTIAL);
    Random random = new Random(seed);
    for (int i = 0; i < changes; i++) change(random);
    drain();
    guest.zk.close();
    Stat queue = new Stat();
    catchUp();
    zk.getData("/queue", false, queue);
    String expected = "/queue/last-%010d".formatted((queue.getCversion() + queue.getNumChildren()) / 2);
    String made = zk.create("/queue/last-", null, OPEN_ACL_UNSAFE, EPHEMERAL_SEQUENTIAL);
    if (!made.equals(expected)) throw new AssertionError(made + " is not " + expected);
  }
}
