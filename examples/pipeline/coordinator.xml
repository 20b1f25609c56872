<coordinator-app xmlns="uri:oozie:coordinator:0.4" xmlns:sla="uri:oozie:sla:0.2"
    name="daily-orders" frequency="${coord:days(1)}" start="${start}" end="${end}" timezone="UTC">
  <controls>
    <timeout>-1</timeout>
    <concurrency>2</concurrency>
  </controls>
  <datasets>
    <!-- The shop writes _SUCCESS here when it has closed a day's orders. -->
    <dataset name="closed" frequency="${coord:days(1)}" initial-instance="${start}" timezone="UTC">
      <uri-template>/data/closed/${YEAR}-${MONTH}-${DAY}</uri-template>
    </dataset>
  </datasets>
  <input-events>
    <data-in name="closed" dataset="closed">
      <instance>${coord:current(0)}</instance>
    </data-in>
  </input-events>
  <action>
    <workflow>
      <app-path>${coord:conf('oozie.coord.application.path')}</app-path>
      <configuration>
        <property>
          <name>day</name>
          <value>${coord:formatTime(coord:nominalTime(), 'yyyy-MM-dd')}</value>
        </property>
      </configuration>
    </workflow>
    <sla:info>
      <sla:nominal-time>${coord:nominalTime()}</sla:nominal-time>
      <sla:should-end>${30 * HOURS}</sla:should-end>
    </sla:info>
  </action>
</coordinator-app>
