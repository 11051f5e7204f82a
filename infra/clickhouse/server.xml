<clickhouse>
  <timezone>UTC</timezone>
  <logger>
    <level>warning</level>
  </logger>
  <!-- On an idle server these tables grow to gigabytes, and the query logs would keep recorded text. -->
  <asynchronous_insert_log remove="remove"/>
  <asynchronous_metric_log remove="remove"/>
  <background_schedule_pool_log remove="remove"/>
  <error_log remove="remove"/>
  <latency_log remove="remove"/>
  <metric_log remove="remove"/>
  <opentelemetry_span_log remove="remove"/>
  <part_log remove="remove"/>
  <processors_profile_log remove="remove"/>
  <query_log remove="remove"/>
  <query_metric_log remove="remove"/>
  <query_thread_log remove="remove"/>
  <query_views_log remove="remove"/>
  <text_log remove="remove"/>
  <trace_log remove="remove"/>
</clickhouse>
