import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.jute.BinaryInputArchive;
import org.apache.jute.BinaryOutputArchive;
import org.apache.jute.Record;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooDefs.OpCode;
import org.apache.zookeeper.data.ACL;
import org.apache.zookeeper.data.Stat;
import org.apache.zookeeper.proto.*;

/** Reads a whole tree with Apache's records. Its client would make a system call for each. */
final class TreeReader {
  /** Their requests fit in a socket's buffer, so sending never waits for us to read. */
  private static final int BATCH = 500;
  private final Socket socket;
  private final DataInputStream in;
  private final ByteArrayOutputStream unsent = new ByteArrayOutputStream();
  private int xid;

  private TreeReader(Socket socket) throws IOException {
    this.socket = socket;
    in = new DataInputStream(new BufferedInputStream(socket.getInputStream(), 1 << 16));
  }

  /** Every node's stat, data and ACL. */
  static Map<String, String> read(int port) throws IOException {
    try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
      TreeReader reader = new TreeReader(socket);
      reader.queue(new ConnectRequest(0, 0, 600_000, 0, new byte[16]));
      reader.frame();
      reader.queue(new RequestHeader(-4, OpCode.auth), new AuthPacket(0, "digest", Client.LOGIN.getBytes()));
      reader.reply(null);
      reader.ask(OpCode.sync, new SyncRequest("/"));
      reader.reply(null);
      return reader.walk();
    }
  }

  private Map<String, String> walk() throws IOException {
    Map<String, String> nodes = new HashMap<>();
    List<String> paths = new ArrayList<>(List.of("/"));
    while (nodes.size() < paths.size()) {
      List<String> batch = paths.subList(nodes.size(), Math.min(paths.size(), nodes.size() + BATCH));
      List<String> parents = new ArrayList<>();
      for (String path : batch) {
        ask(OpCode.getData, new GetDataRequest(path, false));
        ask(OpCode.getACL, new GetACLRequest(path));
      }
      for (String path : batch) {
        GetDataResponse node = reply(new GetDataResponse());
        nodes.put(path, describe(path, node, reply(new GetACLResponse()).getAcl()));
        if (node.getStat().getNumChildren() > 0) parents.add(path);
      }
      for (String path : parents) ask(OpCode.getChildren, new GetChildrenRequest(path, false));
      for (String path : parents) {
        for (String name : reply(new GetChildrenResponse()).getChildren()) {
          paths.add((path.equals("/") ? "/" : path + "/") + name);
        }
      }
    }
    return nodes;
  }

  private static String describe(String path, GetDataResponse node, List<ACL> acl) {
    Stat s = node.getStat();
    String data = node.getData() == null ? null : new String(node.getData());
    // Each start of Apache writes the config node anew, with its lines in no set order.
    if (path.equals(ZooDefs.CONFIG_NODE)) {
      s.setMtime(0);
      data = String.join("\n", data.lines().sorted().toList());
    }
    String line = List.of(s.getCzxid(), s.getMzxid(), s.getPzxid(), s.getCtime(), s.getMtime(), s.getVersion(),
        s.getCversion(), s.getAversion(), s.getEphemeralOwner(), s.getNumChildren())
        + (data == null ? " null" : " '" + data + "'");
    for (ACL entry : acl) line += " " + entry.getPerms() + ":" + entry.getId().getScheme() + ":" + entry.getId().getId();
    return line;
  }

  private void ask(int opcode, Record request) throws IOException {
    queue(new RequestHeader(++xid, opcode), request);
  }

  private void queue(Record... records) throws IOException {
    ByteArrayOutputStream frame = new ByteArrayOutputStream();
    for (Record record : records) record.serialize(BinaryOutputArchive.getArchive(frame), "");
    BinaryOutputArchive.getArchive(unsent).writeBuffer(frame.toByteArray(), "");
  }

  private BinaryInputArchive frame() throws IOException {
    unsent.writeTo(socket.getOutputStream());
    unsent.reset();
    return BinaryInputArchive.getArchive(new ByteArrayInputStream(in.readNBytes(in.readInt())));
  }

  private <T extends Record> T reply(T body) throws IOException {
    BinaryInputArchive frame = frame();
    ReplyHeader header = new ReplyHeader();
    header.deserialize(frame, "");
    if (header.getErr() != 0) throw new AssertionError("a read failed with " + header.getErr());
    if (body != null) body.deserialize(frame, "");
    return body;
  }
}
