import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.CRC32;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.server.auth.DigestAuthenticationProvider;

/**
 * Moves one tree and one live session from Apache ZooKeeper to zoosim, back, and there again,
 * each time after kill -9, and compares every node on every server.
 *
 * <p>Arguments: WORK_DIR ZOOSIM SERVERS NODES APACHE_COMMAND...
 */
public final class Migration {
  private static Servers servers;
  private static Client client;
  private static Map<String, String> expected;
  /** The server that holds a write which no other has. */
  private static int strayed = -1;

  public static void main(String[] args) {
    try {
      run(Path.of(args[0]), args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]),
          List.of(args).subList(4, args.length));
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private static void run(Path work, String binary, int size, int nodes, List<String> apache) throws Exception {
    List<String> zoosim = List.of(binary, "serve");
    servers = new Servers(work, size, """
        tickTime=500
        initLimit=600
        syncLimit=600
        maxSessionTimeout=600000
        admin.enableServer=false
        nio.numWorkerThreads=0
        globalOutstandingLimit=10000
        reconfigEnabled=true
        extendedTypesEnabled=true
        DigestAuthenticationProvider.superDigest=%s
        preAllocSize=%d
        snapCount=%d
        """.formatted(DigestAuthenticationProvider.generateDigest(Client.LOGIN), 8 + nodes / 100, 60 + nodes / 15));
    for (int i = 0; i < size; i++) servers.start(i, apache);
    servers.leader();
    client = new Client(servers.hosts());
    client.fill(nodes);
    writeAndCrash(1);
    keep();

    Path upToDate = servers.home(Math.max(strayed, 0));
    Map<Path, Long> before = apacheFiles(), settings = checksums(upToDate);
    startAndCompare("zoosim", zoosim);
    if (!checksums(upToDate).equals(settings)) throw new AssertionError("zoo.cfg was changed");
    writeAndCrash(2);
    if (!apacheFiles().equals(before)) throw new AssertionError("Apache's files were changed");

    long began = System.nanoTime();
    for (int i = 0; i < size; i++) {
      moveAway(i, "version-2");
      String data = servers.data(i).toString(), logs = servers.logs(i).toString();
      var export = new ProcessBuilder(binary, "export", data, data, "--log-dir", logs, "--out-log-dir", logs);
      if (export.inheritIO().start().waitFor() != 0) throw new AssertionError("the export failed");
    }
    System.out.printf("exported in %d ms%n", (System.nanoTime() - began) / 1_000_000);
    startAndCompare("Apache", apache);
    writeAndCrash(3);

    if (servers.start(0, zoosim).waitFor() != 2) throw new AssertionError("stale data was not refused");
    servers.killAll();
    for (int i = 0; i < size; i++) moveAway(i, "zoosim");
    startAndCompare("zoosim again", zoosim);
    client.churn(servers.hosts(), 4, 20);
  }

  /** In an ensemble, leaves one server behind a reconfig, and the leader with a write that never commits. */
  private static void writeAndCrash(int seed) throws Exception {
    int leader = servers.leader(), lagging = (leader + 1) % servers.size, level = (leader + 2) % servers.size;
    if (servers.size > 1) {
      servers.kill(lagging);
      client.catchUp();
      String observer = seed % 2 == 1 ? servers.spareObserver() : null;
      client.zk.reconfigure(observer, observer == null ? "9" : null, null, -1, null);
    }
    client.churn(servers.host(leader), seed, 100);
    Client atLeader = new Client(servers.host(leader));
    expected = TreeReader.read(servers.port(leader));
    if (servers.size > 1) {
      servers.pause(level);
      String stray = "/stray-" + seed;
      atLeader.zk.create(stray, null, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT, (c, p, x, name) -> {}, null);
      while (!hasLogged(leader, stray)) Thread.sleep(20);
      strayed = leader;
    }
    servers.killAll();
  }

  private static boolean hasLogged(int server, String text) throws Exception {
    var grep = new ProcessBuilder("grep", "-rqF", text, servers.logs(server).toString());
    return grep.start().waitFor() == 0;
  }

  private static void startAndCompare(String make, List<String> command) throws Exception {
    long began = System.nanoTime();
    for (int i = 0; i < servers.size; i++) if (i != strayed) servers.start(i, command);
    int leader = servers.leader();
    String times = "serving after %d ms, with %d ms of CPU"
        .formatted((System.nanoTime() - began) / 1_000_000, servers.cpuMillis(leader));
    if (strayed >= 0) {
      servers.start(strayed, command);
      servers.leader();
    }
    client.catchUp();
    for (int i = 0; i < servers.size; i++) {
      Map<String, String> found = TreeReader.read(servers.port(i));
      for (String path : (found.size() > expected.size() ? found : expected).keySet()) {
        if (!String.valueOf(expected.get(path)).equals(String.valueOf(found.get(path)))) {
          throw new AssertionError("%s, server %d, %s:%n  expected %s%n  found    %s"
              .formatted(make, i + 1, path, expected.get(path), found.get(path)));
        }
      }
    }
    System.out.printf("%s: %s; the session lives and %d nodes agree%n", make, times, expected.size());
  }

  private static void moveAway(int server, String name) throws Exception {
    for (Path dir : List.of(servers.data(server), servers.logs(server))) {
      Files.move(dir.resolve(name), dir.resolve(name + ".old"));
    }
  }

  private static Map<Path, Long> apacheFiles() throws Exception {
    Map<Path, Long> files = new TreeMap<>();
    for (int i = 0; i < servers.size; i++) {
      for (Path dir : List.of(servers.data(i), servers.logs(i))) files.putAll(checksums(dir.resolve("version-2")));
    }
    return files;
  }

  private static Map<Path, Long> checksums(Path dir) throws Exception {
    Map<Path, Long> checksums = new TreeMap<>();
    try (var files = Files.list(dir)) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        CRC32 checksum = new CRC32();
        checksum.update(Files.readAllBytes(file));
        checksums.put(file, checksum.getValue());
      }
    }
    return checksums;
  }

  /** With $KEEP set, copies a standalone Apache's files there with what it served, as a fixture. */
  private static void keep() throws Exception {
    if (System.getenv("KEEP") == null) return;
    Path kept = Files.createDirectories(Path.of(System.getenv("KEEP"), "version-2"));
    for (Path file : apacheFiles().keySet()) Files.copy(file, kept.resolve(file.getFileName()));
    List<String> lines = new ArrayList<>();
    lines.add(client.zk.getSessionId() + " " + HexFormat.of().formatHex(client.zk.getSessionPasswd()));
    new TreeMap<>(expected).forEach((path, node) -> lines.add(path + " " + node));
    Files.write(kept.resolveSibling("served.txt"), lines);
  }
}
