<clickhouse>
  <profiles>
    <analyst>
      <!-- 2 lets a client set its own limits and formats, and still lets it write nothing. -->
      <readonly>2</readonly>
      <allow_ddl>0</allow_ddl>
    </analyst>
  </profiles>
  <users>
    <analyst>
      <password from_env="ANALYST_PASSWORD"/>
      <profile>analyst</profile>
      <networks>
        <ip>::/0</ip>
      </networks>
      <default_database>turnprint</default_database>
      <grants>
        <query>GRANT SELECT ON turnprint.*</query>
      </grants>
    </analyst>
  </users>
</clickhouse>
