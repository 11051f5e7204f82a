<clickhouse>
  <timezone>UTC</timezone>
  <!-- The store shares a laptop with other work. -->
  <max_server_memory_usage_to_ram_ratio>0.6</max_server_memory_usage_to_ram_ratio>
  <memory_worker_period_ms>500</memory_worker_period_ms>
  <mark_cache_size>134217728</mark_cache_size>
  <index_mark_cache_size>67108864</index_mark_cache_size>
  <primary_index_cache_size>134217728</primary_index_cache_size>
  <columns_cache_size>134217728</columns_cache_size>
  <text_index_tokens_cache_size>67108864</text_index_tokens_cache_size>
  <text_index_header_cache_size>67108864</text_index_header_cache_size>
  <text_index_postings_cache_size>67108864</text_index_postings_cache_size>
  <backups>
    <allowed_path>/</allowed_path>
  </backups>
  <merge_tree>
    <!-- Merged parts are synced to disk, so their sources need not be kept for the usual eight minutes. -->
    <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    <old_parts_lifetime>1</old_parts_lifetime>
    <cleanup_delay_period>5</cleanup_delay_period>
    <max_cleanup_delay_period>20</max_cleanup_delay_period>
    <!-- After a power cut, parts that never reached the disk are set aside, and the store still starts. -->
    <max_suspicious_broken_parts>10000</max_suspicious_broken_parts>
    <!-- Merging is the store's main cost: do it in larger steps, and without trying codecs or keeping statistics. -->
    <merge_selector_small_parts_min_count>12</merge_selector_small_parts_min_count>
    <merge_selector_small_parts_threshold>67108864</merge_selector_small_parts_threshold>
    <merge_selector_small_parts_max_age>120</merge_selector_small_parts_max_age>
    <enable_adaptive_codec_selection>0</enable_adaptive_codec_selection>
    <auto_statistics_types></auto_statistics_types>
  </merge_tree>
</clickhouse>
