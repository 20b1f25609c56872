name: shop
profile: skep
flags:
  send_anonymous_usage_stats: false
vars:
  # The last day of the seed's orders that has come.
  today: "2024-01-01"
models:
  shop:
    +persist_docs: { relation: true, columns: true }
