import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hive.beeline.logs.BeelineInPlaceUpdateStream;
import org.apache.hive.jdbc.HiveStatement;
import org.apache.hive.jdbc.logs.InPlaceUpdateStream;

/** Checks Hive's JDBC driver against each URL, as admin with the password in $PASSWORD. */
public final class HiveJdbc {
  private static final String ENDLESS = "SELECT TRANSFORM (1) USING 'sleep 3600'";

  private final Connection connection;
  private final Statement statement;

  private HiveJdbc(Connection connection) throws SQLException {
    this.connection = connection;
    this.statement = connection.createStatement();
  }

  public static void main(String[] urls) throws Exception {
    for (String url : urls) {
      try (Connection connection =
          DriverManager.getConnection(url, "admin", System.getenv("PASSWORD"))) {
        HiveJdbc checks = new HiveJdbc(connection);
        checks.statement.execute("DROP DATABASE IF EXISTS jdbc CASCADE");
        checks.statement.execute("CREATE DATABASE jdbc");
        connection.setSchema("jdbc");
        checks.bindsAndReadsEveryType();
        checks.listsWhatExists();
        checks.goesBackToTheStart();
        checks.showsProgressAndTimesOut();
        checks.cancels();
      }
    }
  }

  private void bindsAndReadsEveryType() throws SQLException {
    statement.execute(
        "CREATE TABLE every (b BOOLEAN, ti TINYINT, si SMALLINT, i INT, bi BIGINT, f FLOAT,"
            + " d DOUBLE, n DECIMAL(12,3), s STRING COMMENT 'text', v VARCHAR(5), c CHAR(3),"
            + " dt DATE, ts TIMESTAMP, bin BINARY, a ARRAY<INT>, m MAP<STRING,INT>,"
            + " st STRUCT<x:INT>, u UNIONTYPE<INT,STRING>,"
            + " CONSTRAINT pk PRIMARY KEY (i) DISABLE NOVALIDATE)");
    Timestamp moment = Timestamp.valueOf("9999-12-31 23:59:59.123456789");
    PreparedStatement insert =
        connection.prepareStatement(
            "INSERT INTO every SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, unhex(?),"
                + " array(?, NULL), map(?, 1), named_struct('x', 2), create_union(1, 0, 'u')");
    insert.setBoolean(1, true);
    insert.setByte(2, Byte.MIN_VALUE);
    insert.setShort(3, Short.MIN_VALUE);
    insert.setInt(4, Integer.MAX_VALUE);
    insert.setLong(5, Long.MAX_VALUE);
    insert.setFloat(6, 1.1f);
    insert.setDouble(7, 1e-300);
    insert.setBigDecimal(8, new BigDecimal("-123456789.125"));
    insert.setString(9, "it's \u00e9?");
    insert.setObject(10, "five5");
    insert.setString(11, "c");
    insert.setDate(12, Date.valueOf("2024-02-29"));
    insert.setTimestamp(13, moment);
    insert.setString(14, "41FF");
    insert.setInt(15, 1);
    insert.setString(16, "k");
    insert.execute();
    statement.execute("INSERT INTO every (i) VALUES (0)");

    PreparedStatement select =
        connection.prepareStatement("SELECT * FROM every WHERE i >= ? ORDER BY i DESC");
    select.setInt(1, 0);
    ResultSet rows = select.executeQuery();
    Object[] expected = {
      true, Byte.MIN_VALUE, Short.MIN_VALUE, Integer.MAX_VALUE, Long.MAX_VALUE, 1.1, 1e-300,
      new BigDecimal("-123456789.125"), "it's \u00e9?", "five5", "c  ", Date.valueOf("2024-02-29"),
      moment, new byte[] {0x41, -1}, "[1,null]", "{\"k\":1}", "{\"x\":2}", "{1:\"u\"}"
    };
    // This driver has no getObject for a union.
    expect(expected, nextRow(rows, expected.length - 1, 1));
    Object[] nulls = new Object[expected.length];
    nulls[3] = 0;
    expect(nulls, nextRow(rows, expected.length - 1, 1));
    ResultSetMetaData columns = rows.getMetaData();
    expect("decimal 12 3", columns.getColumnTypeName(8) + " " + columns.getPrecision(8) + " "
        + columns.getScale(8));
    expect("varchar 5", columns.getColumnTypeName(10) + " " + columns.getPrecision(10));

    String computed = "SELECT INTERVAL '1-2' YEAR TO MONTH a, INTERVAL '3 04:05:06' DAY TO SECOND b,"
        + " CAST('2024-01-01 00:00:00 UTC' AS TIMESTAMP WITH LOCAL TIME ZONE) c, NULL d";
    expect("1-2 3 04:05:06.000000000 2024-01-01 00:00:00.0 UTC null",
        text(statement.executeQuery(computed), "a", "b", "c", "d"));
  }

  private void listsWhatExists() throws SQLException {
    statement.execute("CREATE VIEW a_view AS SELECT s FROM every");
    statement.execute(
        "CREATE TABLE child (e INT, CONSTRAINT fk FOREIGN KEY (e) REFERENCES every (i) DISABLE)");
    DatabaseMetaData about = connection.getMetaData();
    expect("Apache Hive 4", about.getDatabaseProductName() + " " + about.getDatabaseMajorVersion());
    expect("jdbc", connection.getSchema());
    expect("jdbc", text(about.getSchemas(null, "j%"), "TABLE_SCHEM"));
    expect(true, text(about.getSchemas(), "TABLE_SCHEM").startsWith("default|"));
    expect("", text(about.getCatalogs(), "TABLE_CAT"));
    expect("child TABLE|every TABLE|a_view VIEW",
        text(about.getTables(null, "jdbc", "%", null), "TABLE_NAME", "TABLE_TYPE"));
    expect("a_view", text(about.getTables(null, null, null, new String[] {"VIEW"}), "TABLE_NAME"));
    expect("si 5 SMALLINT null|s 12 STRING text|st 2002 struct<x:int> null",
        text(about.getColumns(null, "jdbc", "every", "s%"),
            "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "REMARKS"));
    expect("i pk", text(about.getPrimaryKeys(null, "jdbc", "every"), "COLUMN_NAME", "PK_NAME"));
    expect("i e", text(about.getCrossReference(null, "jdbc", "every", null, "jdbc", "child"),
        "PKCOLUMN_NAME", "FKCOLUMN_NAME"));
    expect("concat_ws", text(about.getFunctions(null, null, "concat_w%"), "FUNCTION_NAME"));
    expect(true, text(about.getTypeInfo(), "TYPE_NAME", "DATA_TYPE").contains("|DECIMAL 3|"));
    expect(true, text(about.getTableTypes(), "TABLE_TYPE").startsWith("TABLE|VIEW"));
  }

  private void goesBackToTheStart() throws SQLException {
    Statement scrolling =
        connection.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_READ_ONLY);
    scrolling.setFetchSize(2);
    ResultSet rows = scrolling.executeQuery("SELECT explode(array(1, 2, 3)) AS n");
    expect("1|2|3", text(rows, "n"));
    rows.beforeFirst();
    expect("1|2|3", text(rows, "n"));
  }

  /** Progress is drawn by the class that Beeline draws it with. */
  private void showsProgressAndTimesOut() throws SQLException {
    java.io.ByteArrayOutputStream screen = new java.io.ByteArrayOutputStream();
    InPlaceUpdateStream.EventNotifier notifier = new InPlaceUpdateStream.EventNotifier();
    notifier.operationLogShowedToUser();
    HiveStatement slow = (HiveStatement) connection.createStatement();
    slow.setInPlaceUpdateStream(
        new BeelineInPlaceUpdateStream(new java.io.PrintStream(screen, true), notifier));
    slow.setQueryTimeout(5);
    try {
      slow.execute(ENDLESS);
      throw new AssertionError("the query did not time out");
    } catch (SQLTimeoutException expected) {
      expect(true, screen.toString().contains("ROWS READ"));
    }
  }

  private void cancels() throws SQLException {
    Statement slow = connection.createStatement();
    new Thread(() -> {
      try {
        while (((HiveStatement) slow).getYarnATSGuid() == null) {
          Thread.sleep(10);
        }
        slow.cancel();
      } catch (InterruptedException | SQLException failure) {
        throw new AssertionError(failure);
      }
    }).start();
    try {
      slow.execute(ENDLESS);
      throw new AssertionError("the query was not cancelled");
    } catch (SQLException cancelled) {
      expect("01000", cancelled.getSQLState());
    }
  }

  private static Object[] nextRow(ResultSet rows, int objects, int strings) throws SQLException {
    expect(true, rows.next());
    Object[] row = new Object[objects + strings];
    for (int i = 0; i < row.length; i++) {
      row[i] = i < objects ? rows.getObject(i + 1) : rows.getString(i + 1);
    }
    return row;
  }

  /** Spaces between the values of a row, and bars between rows. */
  private static String text(ResultSet rows, String... columns) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      List<String> values = new ArrayList<>();
      for (String column : columns) {
        values.add(rows.getString(column));
      }
      lines.add(String.join(" ", values));
    }
    return String.join("|", lines);
  }

  private static void expect(Object expected, Object actual) {
    if (!java.util.Objects.deepEquals(expected, actual)) {
      throw new AssertionError("expected, then got: " + Arrays.deepToString(new Object[] {expected, actual}));
    }
  }
}
