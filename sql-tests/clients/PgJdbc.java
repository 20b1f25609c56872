import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.Map;
import java.util.TimeZone;
import org.postgresql.PGConnection;

/** Prints all that pgjdbc finds on the server that the PG* variables name. */
public final class PgJdbc {
  private PgJdbc() {}

  public static void main(String[] args) throws Exception {
    // The driver tells the server this zone with its sign reversed.
    TimeZone.setDefault(TimeZone.getTimeZone("GMT+05:00"));
    Map<String, String> env = System.getenv();
    String url = "jdbc:postgresql://" + env.get("PGHOST") + ":" + env.get("PGPORT") + "/shop";
    try (Connection db = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
        Statement statement = db.createStatement()) {
      describe(db.getMetaData());
      System.out.println(db.getSchema() + " " + db.getTransactionIsolation() + " " + db.isValid(0));
      statement.execute("SELECT set_config('hive.default.fileformat', 'ORC', false)");
      statement.execute("CREATE TEMPORARY TABLE again AS SELECT * FROM kinds");
      write(db);
      read(db);
      db.setReadOnly(true);
      try {
        statement.execute("INSERT INTO orders (id) VALUES (9)");
      } catch (SQLException refused) {
        System.out.println(refused.getSQLState());
      }
      db.rollback();
    }
  }

  private static void describe(DatabaseMetaData meta) throws SQLException {
    print(meta.getSchemas(null, "sh%"));
    print(meta.getTables(null, "shop", "%", null));
    print(meta.getColumns(null, "shop", "%", "%"));
    for (String table : new String[] {"customers", "orders"}) {
      print(meta.getPrimaryKeys(null, "shop", table));
      print(meta.getImportedKeys(null, "shop", table));
      print(meta.getExportedKeys(null, "shop", table));
      print(meta.getBestRowIdentifier(null, "shop", table, 0, true));
      print(meta.getIndexInfo(null, "shop", table, false, true), "INDEX_NAME", "COLUMN_NAME");
    }
    print(meta.getFunctions(null, "shop", "%"));
    print(meta.getProcedures(null, "shop", "%"));
    print(meta.getUDTs(null, "shop", "none", null));
    System.out.println(meta.getCatalogs().next() && meta.getTypeInfo().next());
    System.out.println(meta.getTablePrivileges(null, "shop", "orders").next());
    System.out.println(meta.getSQLKeywords().isEmpty() || meta.getMaxColumnNameLength() < 63);
  }

  private static void write(Connection db) throws Exception {
    Object[] values = {
      7, true, (short) -1, Long.MIN_VALUE, 0.5f, 1e300, new BigDecimal("-12.3400"), "it's \\ é",
      "short", "ab", new byte[] {0, -1}, Date.valueOf("2024-02-29"),
      Timestamp.valueOf("2024-02-29 13:45:56.789"), OffsetDateTime.parse("2024-06-01T12:00+02:00")
    };
    String insert = "INSERT INTO again VALUES (?" + ", ?".repeat(values.length - 1) + ")";
    try (PreparedStatement statement = db.prepareStatement(insert)) {
      for (int i = 0; i < values.length; i++) {
        statement.setObject(i + 1, values[i]);
      }
      statement.addBatch();
      statement.setInt(1, 8);
      statement.setNull(8, java.sql.Types.VARCHAR);
      statement.addBatch();
      System.out.println(Arrays.toString(statement.executeBatch()));
    }
    String copy = "COPY again (n, words) FROM STDIN (FORMAT csv)";
    PGConnection own = db.unwrap(PGConnection.class);
    System.out.println(own.getCopyAPI().copyIn(copy, new StringReader("9,\"a,b\"\n")));
  }

  /** From its fifth run on, a statement is prepared on the server and read in binary. */
  private static void read(Connection db) throws SQLException {
    db.setAutoCommit(false);
    String query = "SELECT * FROM again WHERE n = ANY (?) ORDER BY n";
    try (PreparedStatement statement = db.prepareStatement(query)) {
      statement.setFetchSize(2);
      for (int run = 0; run < 7; run++) {
        statement.setArray(1, db.createArrayOf("int4", new Integer[] {1, 2, 3, 7, 8, 9}));
        print(statement.executeQuery());
      }
      ResultSetMetaData meta = statement.getMetaData();
      for (int i = 1; i <= meta.getColumnCount(); i++) {
        System.out.println(meta.getColumnTypeName(i) + " " + meta.getPrecision(i));
      }
    }
    db.commit();
  }

  /** With no labels, prints every column. */
  private static void print(ResultSet rows, String... labels) throws SQLException {
    while (rows.next()) {
      Object[] row = new Object[labels.length > 0 ? labels.length : rows.getMetaData().getColumnCount()];
      for (int i = 0; i < row.length; i++) {
        row[i] = labels.length > 0 ? rows.getObject(labels[i]) : rows.getObject(i + 1);
      }
      System.out.println(Arrays.deepToString(row));
    }
  }
}
