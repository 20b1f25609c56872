import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.util.ToolRunner;

/** Runs the commands of a script in one JVM: RunScript FILE_SYSTEM_URI SCRIPT OUTPUT_FOLDER. */
public class RunScript {
  public static void main(String[] args) throws Exception {
    int number = 0;
    for (String line : Files.readAllLines(Paths.get(args[1]))) {
      String[] parts = line.split("\\$ ", 2);
      String user = parts[0].isEmpty() ? "admin" : parts[0];
      ByteArrayOutputStream out = new ByteArrayOutputStream(), err = new ByteArrayOutputStream();
      System.setIn(new ByteArrayInputStream("piped\n".getBytes()));
      System.setOut(new PrintStream(out, true, "UTF-8"));
      System.setErr(new PrintStream(err, true, "UTF-8"));
      PrivilegedExceptionAction<Integer> command = () -> run(args[0], parts[1].split(" "));
      UserGroupInformation caller = UserGroupInformation.createRemoteUser(user);
      if (Files.exists(Paths.get(args[2], "token"))) {
        Token<?> token = new Token<>();
        token.decodeFromUrlString(Files.readAllLines(Paths.get(args[2], "token")).get(0));
        token.setService(new Text(new Path(args[0]).toUri().getAuthority()));
        caller.addToken(token);
      }
      int code = caller.doAs(command);
      Files.write(Paths.get(args[2], number + ".out"), out.toByteArray());
      Files.write(Paths.get(args[2], number + ".err"), err.toByteArray());
      Files.write(Paths.get(args[2], number++ + ".code"), ("" + (code & 255)).getBytes());
    }
    System.exit(0);
  }

  static int run(String uri, String[] words) throws Exception {
    Configuration conf = new Configuration();
    conf.set("fs.defaultFS", uri);
    conf.set("dfs.replication", "1");
    conf.set("fs.trash.interval", "1440");
    conf.set("dfs.client.block.write.replace-datanode-on-failure.policy", "NEVER");
    // What a job asks in order to split its input.
    if (words[0].equals("blocks")) {
      Path file = new Path(words[1]);
      for (BlockLocation at : file.getFileSystem(conf).getFileBlockLocations(file, 0, 1L << 40)) {
        System.out.println(at.getOffset() + "," + at.getLength() + "," + at.getHosts().length);
      }
      return 0;
    }
    if (!words[0].equals("dfsadmin")) {
      return ToolRunner.run(conf, new FsShell(), words);
    }
    // The client's jars lack DFSAdmin, so these are the calls that it makes.
    Path path = new Path(words[words.length - 1]);
    Object fs = path.getFileSystem(conf);
    if (words[1].equals("-allowSnapshot")) {
      fs.getClass().getMethod("allowSnapshot", Path.class).invoke(fs, path);
      System.out.println("Allowing snapshot on " + path + " succeeded");
      return 0;
    }
    long limit = words[1].equals("-clrQuota") ? -1 : Long.parseLong(words[2]), kept = Long.MAX_VALUE;
    boolean isSpace = words[1].equals("-setSpaceQuota");
    fs.getClass()
        .getMethod("setQuota", Path.class, long.class, long.class)
        .invoke(fs, path, isSpace ? kept : limit, isSpace ? limit : kept);
    return 0;
  }
}
