import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Server processes on loopback, of either make, on the same folders and ports. */
final class Servers {
  final int size;
  private final Path root;
  private final int[] ports;
  private final Process[] processes;

  Servers(Path root, int size, String settings) throws IOException {
    this.root = root;
    this.size = size;
    processes = new Process[size];
    ports = freePorts(3 * size + 3);
    String members = "";
    for (int i = 0; i < size; i++) {
      members += "server.%d=127.0.0.1:%d:%d:participant;%s\n"
          .formatted(i + 1, ports[size + i], ports[2 * size + i], host(i));
    }
    for (int i = 0; i < size; i++) {
      Files.createDirectories(data(i));
      Files.writeString(data(i).resolve("myid"), "" + (i + 1));
      String own = size > 1 ? members : "clientPortAddress=127.0.0.1\nclientPort=" + ports[i] + "\n";
      Files.writeString(home(i).resolve("zoo.cfg"),
          "dataDir=%s\ndataLogDir=%s\n%s%s".formatted(data(i), logs(i), own, settings));
    }
    Runtime.getRuntime().addShutdownHook(new Thread(this::killAll));
  }

  /** They lie below the range that outgoing connections draw from. */
  private static int[] freePorts(int count) {
    int[] found = new int[count];
    int port = 30000 + (int) (ProcessHandle.current().pid() % 100) * 20;
    for (int i = 0; i < count; port++) {
      try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        found[i++] = socket.getLocalPort();
      } catch (IOException taken) {
        continue;
      }
    }
    return found;
  }

  Path home(int server) { return root.resolve("" + (server + 1)); }

  Path data(int server) { return home(server).resolve("data"); }

  Path logs(int server) { return home(server).resolve("logs"); }

  int port(int server) { return ports[server]; }

  String host(int server) { return "127.0.0.1:" + ports[server]; }

  /** The line of a server 9, which never runs. */
  String spareObserver() {
    return "server.9=127.0.0.1:%d:%d:observer;127.0.0.1:%d"
        .formatted(ports[3 * size], ports[3 * size + 1], ports[3 * size + 2]);
  }

  String hosts() {
    List<String> hosts = new ArrayList<>();
    for (int i = 0; i < size; i++) hosts.add(host(i));
    return String.join(",", hosts);
  }

  Process start(int server, List<String> command) throws IOException {
    List<String> words = new ArrayList<>(command);
    words.add(home(server).resolve("zoo.cfg").toString());
    var output = ProcessBuilder.Redirect.appendTo(root.resolve((server + 1) + ".log").toFile());
    return processes[server] =
        new ProcessBuilder(words).redirectErrorStream(true).redirectOutput(output).start();
  }

  /** Waits until all that were started serve, and gives the one that leads. */
  int leader() throws InterruptedException {
    for (long end = System.nanoTime() + 300_000_000_000L; System.nanoTime() < end; Thread.sleep(50)) {
      int leader = -1;
      boolean all = true;
      for (int i = 0; i < size; i++) {
        if (processes[i] == null) continue;
        if (!processes[i].isAlive()) throw new AssertionError("server " + (i + 1) + " ended");
        String answer = srvr(i);
        all &= answer.contains("Mode: ");
        if (answer.contains("Mode: leader") || answer.contains("Mode: standalone")) leader = i;
      }
      if (all && leader >= 0) return leader;
    }
    throw new AssertionError("the servers do not serve");
  }

  private String srvr(int server) {
    try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), ports[server])) {
      socket.setSoTimeout(2000);
      socket.getOutputStream().write("srvr".getBytes());
      return new String(socket.getInputStream().readAllBytes());
    } catch (IOException notUp) {
      return "";
    }
  }

  long cpuMillis(int server) {
    return processes[server].info().totalCpuDuration().orElseThrow().toMillis();
  }

  /** Returns once every thread stands still. The others run on until one has taken the signal. */
  void pause(int server) throws IOException, InterruptedException {
    String script = "kill -STOP $0; while grep -hs ^State: /proc/$0/task/*/status | grep -qv stopped; do sleep 0.01; done";
    new ProcessBuilder("sh", "-c", script, "" + processes[server].pid()).start().waitFor();
  }

  void kill(int server) {
    if (processes[server] != null) processes[server].destroyForcibly().onExit().join();
    processes[server] = null;
  }

  void killAll() {
    for (Process process : processes) if (process != null) process.destroyForcibly();
    for (int i = 0; i < size; i++) kill(i);
  }
}
