<workflow-app xmlns="uri:oozie:workflow:0.5" name="orders-${day}">
  <start to="import"/>

  <action name="import">
    <sqoop xmlns="uri:oozie:sqoop-action:0.4">
      <arg>import</arg>
      <arg>--connect</arg><arg>${database}</arg>
      <arg>--username</arg><arg>${database_user}</arg>
      <arg>--password-file</arg><arg>${password_file}</arg>
      <arg>--table</arg><arg>orders</arg>
      <arg>--columns</arg><arg>id,customer,product,amount</arg>
      <arg>--where</arg><arg>placed = '${day}'</arg>
      <arg>--num-mappers</arg><arg>1</arg>
      <arg>--hive-import</arg>
      <arg>--hive-table</arg><arg>pipeline.orders</arg>
      <arg>--hive-partition-key</arg><arg>day</arg>
      <arg>--hive-partition-value</arg><arg>${day}</arg>
    </sqoop>
    <ok to="summarize"/>
    <error to="alert"/>
  </action>

  <fork name="summarize">
    <path start="by-product"/>
    <path start="by-customer"/>
  </fork>

  <action name="by-product">
    <hive xmlns="uri:oozie:hive-action:0.5">
      <script>by_product.hql</script>
      <param>day=${day}</param>
    </hive>
    <ok to="summarized"/>
    <error to="alert"/>
  </action>

  <action name="by-customer">
    <hive xmlns="uri:oozie:hive-action:0.5">
      <script>by_customer.hql</script>
      <param>day=${day}</param>
    </hive>
    <ok to="summarized"/>
    <error to="alert"/>
  </action>

  <join name="summarized" to="export"/>

  <!-- After a crash nobody knows whether the database committed. An upsert is safe to try again. -->
  <action name="export" retry-max="${retries}" retry-interval="${retry_minutes}">
    <sqoop xmlns="uri:oozie:sqoop-action:0.4">
      <command>
        export --connect ${database} --username ${database_user} --password-file ${password_file}
        --table product_sales --update-key placed,product --update-mode allowinsert
        --export-dir /user/hive/warehouse/pipeline.db/product_sales/day=${day}
      </command>
    </sqoop>
    <ok to="done"/>
    <error to="alert"/>
  </action>

  <action name="alert">
    <email xmlns="uri:oozie:email-action:0.2">
      <to>${alerts}</to>
      <subject>${wf:name()} failed at ${wf:lastErrorNode()}</subject>
      <body>${wf:errorMessage(wf:lastErrorNode())}</body>
    </email>
    <ok to="failed"/>
    <error to="failed"/>
  </action>

  <kill name="failed">
    <message>${wf:errorMessage(wf:lastErrorNode())}</message>
  </kill>
  <end name="done"/>
</workflow-app>
