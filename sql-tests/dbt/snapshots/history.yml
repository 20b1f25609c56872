snapshots:
  - name: history_by_check
    relation: ref('orders')
    config: { strategy: check, unique_key: id, check_cols: [status] }
  - name: history_by_time
    relation: ref('orders')
    config: { strategy: timestamp, unique_key: id, updated_at: day }
